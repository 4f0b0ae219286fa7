"""JSON Lines and JSON documents. An edit is spliced into the object as it was written, so no number is rounded."""

import json
import re
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.formats.source import Added, Request, Row, Source, Write, write_text
from emb2emb_fast.text.formats.values import JsonText, as_json, json_object
from emb2emb_fast.text.limits import MAX_RECORD, MAX_WHOLE_FILE
from emb2emb_fast.text.lines import is_pipe, read_start
from emb2emb_fast.text.names import DEFAULT_COLUMN, find_name, listed, matches

_LOOK_AHEAD = 1000  # objects, one of which must have the text's key
_MOST_KEYS = 16_384  # that are remembered, for messages
_SPACE = re.compile(r"[ \t\r\n]*")
_decode = json.JSONDecoder().raw_decode


class Item(NamedTuple):
    before: str  # what stands between the last item and this one
    written: str
    value: dict[str, Any] | None  # None for a blank line; a bare string counts as {"text": string}


class Member(NamedTuple):
    """Places in an object: `lead"key": value` has its lead at the first, and its value between the last two."""

    lead: int
    start: int
    end: int


class _Objects(Source[Item]):
    fixed_columns = False

    _after = ""  # what follows the last item, once all are read

    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self.columns = []
        self._known: set[str] = set()
        items = self._parse()
        self._guessed = False
        head = self._settle_key(items)
        self._items = chain(head, items)

    def cell(self, row: Row[Item], name: str) -> Any:
        value = row.data.value or {}
        key = _own_key(value, name)
        return None if key is None else value[key]

    def headings(self) -> list[str]:
        return []

    def values(self, row: Row[Item], text: str, headings: Sequence[str]) -> dict[str, Any]:
        written = self.json_line(row, text, headings, {})
        return {key: _exact(written[at.start : at.end]) for key, at in _members(written).items()}

    def json_line(self, row: Row[Item], text: str, headings: Sequence[str], added: Mapping[str, Any]) -> str:
        if not row.data.written.lstrip().startswith("{"):
            return json_object({} if row.blank else {self._key: text, **added})
        # A line break in JSON stands only between tokens.
        return " ".join(line.strip(" \t\r") for line in self._edited(row, text, added).split("\n"))

    @contextmanager
    def editor(self, file: BinaryIO, added: Added) -> Iterator[Write]:
        yield lambda row, text, cells: write_text(file, self._render(row, text, cells))
        write_text(file, self._after)

    @abstractmethod
    def _parse(self) -> Iterator[tuple[int, Item]]:
        """Each item, with the number of its first line."""

    @abstractmethod
    def _render(self, row: Row[Item], text: str, added: Mapping[str, Any]) -> str: ...

    def _settle_key(self, items: Iterator[tuple[int, Item]]) -> list[tuple[int, Item]]:
        """Choose the text's key, and return the items that were read for that."""
        column = self.request.column
        self._key = DEFAULT_COLUMN if column is None else column
        head = []
        for number, item in islice(items, _LOOK_AHEAD):
            head.append((number, item))
            self._note_keys(item)
            if (key := _own_key(item.value or {}, self._key)) is not None:
                self._key = key
                return head
            if column is None and len(self.columns) == 1 and is_pipe(self.request.path):
                break  # the writer may be waiting for this line's answer
        if column is None and len(self.columns) == 1:
            self._key = self.columns[0]
            self._guessed = True
        elif self.columns:
            find_name(self._key, self.columns, self.name, "--column")
        return head

    def _note_keys(self, item: Item) -> None:
        for key in item.value or ():
            if key not in self._known and len(self._known) < _MOST_KEYS:
                self._known.add(key)
                self.columns.append(key)

    def _read(self) -> Iterator[Row[Item]]:
        lacking = first = 0
        for number, item in self._items:
            if item.value is None:
                yield Row("", number, item, blank=True)
                continue
            self._note_keys(item)
            if self._guessed and len(self.columns) > 1:
                raise InputError(
                    f"{self.place(number)} has other keys than the objects before it;"
                    f" name the text's with --column, one of {listed(self.columns)}"
                )
            key = _own_key(item.value, self._key)
            text = None if key is None else item.value[key]
            if not isinstance(text, str | None):
                advice = "; give one object for each text" if isinstance(text, dict | list) else ""
                raise InputError(f"{key!r} on {self.place(number)} is not a string{advice}")
            if key is None:
                lacking, first = lacking + 1, first or number
            yield Row(text or "", number, item)
        if lacking:
            warnings.warn(
                f"{lacking:,} object(s) have no {self._key!r}, the first on {self.place(first)}", stacklevel=2
            )

    def _cell(self, row: Row[Item], at: int) -> Any:
        return self.cell(row, self.columns[at])

    def _edited(self, row: Row[Item], text: str, added: Mapping[str, Any]) -> str:
        written, value = row.data.written, row.data.value
        if value is None or (text == row.text and not added):
            return written

        def spelled(value: Any) -> str:
            return json.dumps(value, ensure_ascii=written.isascii())

        if written.startswith('"'):
            return json_object({self._key: text, **added}) if added else spelled(text)
        members = _members(written)
        if added:
            last = max(members.values())
            lead = written[last.lead : _skip(written, last.lead)] or " "
            new = "".join(f",{lead}{spelled(name)}: {as_json(cell)}" for name, cell in added.items())
            written = written[: last.end] + new + written[last.end :]
        if text != row.text:
            own = members[_own_key(value, self._key) or self._key]
            written = written[: own.start] + spelled(text) + written[own.end :]
        return written


class JsonLines(_Objects):
    def _parse(self) -> Iterator[tuple[int, Item]]:
        number = 0
        for number, line in enumerate(self._lines(MAX_RECORD), 1):
            written = line.rstrip("\r\n")
            if not written.strip():
                yield number, Item("", written, None)
                continue
            if written.lstrip().startswith("["):
                raise InputError(
                    f"{self.place(number)} starts a JSON array, and not an object; if the whole file is one array,"
                    " pass --format json"
                )
            try:
                value = json.loads(written)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{self.place(number)} is not JSON: {_cause(error)}") from error
            if not isinstance(value, dict):
                raise InputError(f"{self.place(number)} is not a JSON object")
            yield number, Item("", written, value)
        if not number:
            raise InputError(f"{self.name} is empty")

    def _render(self, row: Row[Item], text: str, added: Mapping[str, Any]) -> str:
        return self._edited(row, text, added) + "\n"


class JsonDocument(_Objects):
    """An array of objects or of strings, or objects one after another, as in a .json file that holds lines."""

    def _parse(self) -> Iterator[tuple[int, Item]]:
        content = read_start(self.request.path, self.request.encoding, MAX_WHOLE_FILE + 1)
        if len(content) > MAX_WHOLE_FILE:
            raise InputError(
                f"{self.name} has more than {MAX_WHOLE_FILE:,} characters, the limit for a JSON document;"
                " save one object a line, and name it .jsonl or pass --format jsonl"
            )
        content = content.replace("\r\n", "\n")
        if not content.strip():
            raise InputError(f"{self.name} is empty")
        number, last = 1, 0
        try:
            for start, end, value in _items(content):
                number += content.count("\n", last, start)
                if not isinstance(value, dict | str):
                    raise InputError(f"the item on {self.place(number)} is not a JSON object or a string")
                fields = value if isinstance(value, dict) else {DEFAULT_COLUMN: value}
                yield number, Item(content[last:start], content[start:end], fields)
                number += content.count("\n", start, end)
                last = end
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self.place(getattr(error, 'lineno', number))} is not JSON: {_cause(error)}") from error
        self._after = content[last:]

    def _render(self, row: Row[Item], text: str, added: Mapping[str, Any]) -> str:
        return row.data.before + self._edited(row, text, added)


def _items(content: str) -> Iterator[tuple[int, int, Any]]:
    """The span and value of each item of an array, or of each value in a row of them."""
    at = _skip(content, 0)
    if not content.startswith("[", at):
        while at < len(content):
            value, end = _decode(content, at)
            yield at, end, value
            at = _skip(content, end)
        return
    at = _skip(content, at + 1)
    more = not content.startswith("]", at)
    while more:
        value, end = _decode(content, at)
        yield at, end, value
        at = _skip(content, end)
        if more := content.startswith(",", at):
            at = _skip(content, at + 1)
    if not content.startswith("]", at):
        raise json.JSONDecodeError("Expecting ',' or ']'", content, at)
    if (end := _skip(content, at + 1)) < len(content):
        raise json.JSONDecodeError("Extra data after the array", content, end)


def _members(written: str) -> dict[str, Member]:
    """Of a valid object. As for `json.loads`, the last of two equal keys counts."""
    members = {}
    lead = written.index("{") + 1
    while written.startswith('"', at := _skip(written, lead)):
        key, at = _decode(written, at)
        start = _skip(written, _skip(written, at) + 1)
        end = _decode(written, start)[1]
        members[key] = Member(lead, start, end)
        lead = _skip(written, end) + 1
    return members


def _skip(content: str, at: int) -> int:
    """The place after any white space."""
    return space.end() if (space := _SPACE.match(content, at)) else at


def _own_key(value: Mapping[str, Any], name: str) -> str | None:
    """How this object spells a key."""
    if name in value:
        return name
    keys = list(value)
    return next((keys[at] for at in matches(name, keys)), None)


def _exact(spelling: str) -> Any:
    value = json.loads(spelling)
    rounded = isinstance(value, float) and spelling[-1].isdigit() and _differs(spelling, value)
    return JsonText(spelling) if rounded or isinstance(value, dict | list) else value


def _differs(spelling: str, number: float) -> bool:
    try:
        return Decimal(spelling) != Decimal(repr(number))
    except ArithmeticError:  # an exponent too large even for a Decimal
        return True


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        around = error.doc[max(error.pos - 10, 0) : error.pos + 10]
        return f"{error.msg.removesuffix(' at')} at column {error.colno}, near {around!r}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:80]
