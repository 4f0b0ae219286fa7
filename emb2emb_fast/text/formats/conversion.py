"""Writing rows in another format than the one that they came in."""

import csv
import io
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, BinaryIO

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.formats.delimited import Delimited
from emb2emb_fast.text.formats.source import Added, Row, Source, Write, write_text
from emb2emb_fast.text.formats.values import as_text, is_formula

Values = Mapping[str, Any]
WriteTable = Callable[[BinaryIO, Mapping[str, type], Iterable[Values]], None]  # each column's kind, then the rows

_EXACT_IN_FLOAT, _INT64 = 2**53, 2**63


@contextmanager
def to_lines(source: Source, file: BinaryIO) -> Iterator[Write]:
    def write(row: Row, text: str, added: Values) -> None:
        if "\n" in text:
            raise InputError(
                f"the text on {source.place(row.number)} has a line break, so it cannot be one line of plain text;"
                " write a table or JSON Lines"
            )
        write_text(file, text + "\n")

    yield write


@contextmanager
def to_json(source: Source, file: BinaryIO, array: bool) -> Iterator[Write]:
    headings = source.headings()
    with json_writer(file, array) as write_object:
        yield lambda row, text, added: write_object(source.json_line(row, text, headings, added))


@contextmanager
def json_writer(file: BinaryIO, array: bool) -> Iterator[Callable[[str], None]]:
    """Takes objects, and writes one a line, within an array or bare."""
    if not array:
        yield lambda line: write_text(file, line + "\n")
        return
    separator = ""

    def write(line: str) -> None:
        nonlocal separator
        write_text(file, f"{separator}\n  {line}")
        separator = ","

    write_text(file, "[")
    yield write
    write_text(file, "\n]\n")


@contextmanager
def to_table(source: Source, file: BinaryIO, added: Added, write_table: WriteTable) -> Iterator[Write]:
    """A table states its columns first, and the last row may bring a new one, so the rows wait on disk."""
    headings = source.headings()
    with tempfile.TemporaryFile() as scratch:
        spool = _Spool(scratch, headings)
        yield lambda row, text, cells: spool.add({**source.values(row, text, headings), **cells})
        kinds = {name: kind for name, kind in spool.kinds().items() if name not in added}
        write_table(file, kinds | dict(added), spool)


def delimited_writer(source: Source, delimiter: str) -> WriteTable:
    """Text that was safe in its own format must not become a formula here. A CSV's own formulas stay as they are."""
    own = set(source.headings()) - {source.headings()[source.text_at]} if isinstance(source, Delimited) else set()

    def write_table(file: BinaryIO, kinds: Mapping[str, type], rows: Iterable[Values]) -> None:
        guarded = 0

        def write_row(row: Values) -> None:
            nonlocal guarded
            cells = []
            for name in kinds:
                value = row.get(name)
                risky = isinstance(value, str) and name not in own and is_formula(value)
                cells.append("'" * risky + as_text(value))
                guarded += risky
            csv.writer(line := io.StringIO(), delimiter=delimiter).writerow(cells)
            write_text(file, line.getvalue().removesuffix("\r\n") + "\n")

        write_row({name: name for name in kinds})
        for row in rows:
            write_row(row)
        if guarded:
            message = f"{guarded:,} cell(s) now start with an apostrophe, or a spreadsheet would take them for formulas"
            warnings.warn(message, stacklevel=2)

    return write_table


class _Spool:
    """Rows in a nameless scratch file that only this process writes, and what kinds of value each column has had."""

    def __init__(self, scratch: IO[bytes], headings: Iterable[str]) -> None:
        self._scratch = scratch
        self._count = 0
        self._kinds: dict[str, set[type]] = {name: set() for name in headings}
        self._large: set[str] = set()  # columns with a whole number that a float would round

    def add(self, row: Values) -> None:
        for name, value in row.items():
            kinds = self._kinds.setdefault(name, set())
            if type(value) is int and abs(value) > _EXACT_IN_FLOAT:
                self._large.add(name)
                kinds.add(int if -_INT64 <= value < _INT64 else str)
            elif value is not None:
                kinds.add(type(value))
        pickle.dump(row, self._scratch)
        self._count += 1

    def kinds(self) -> dict[str, type]:
        """The one type that holds all of a column exactly. For a mixed column that is text."""
        common: dict[str, type] = {}
        for name, kinds in self._kinds.items():
            if kinds == {int, float} and name not in self._large:
                common[name] = float
            else:
                common[name] = next(iter(kinds)) if len(kinds) == 1 else str
        return common

    def __iter__(self) -> Iterator[Values]:
        self._scratch.seek(0)
        return (pickle.load(self._scratch) for _ in range(self._count))
