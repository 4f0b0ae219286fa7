"""What the reader of every format offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, BinaryIO, ClassVar, Generic, TypeVar, cast

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.formats.values import json_object
from emb2emb_fast.text.limits import text_fault
from emb2emb_fast.text.lines import describe, read_lines
from emb2emb_fast.text.names import find_name, matches

Data = TypeVar("Data")


@dataclass(frozen=True)
class Request:
    """A file, and what the user said of it."""

    path: PathLike | None  # None is standard input
    column: str | None = None
    encoding: str = "utf-8"
    format: str | None = None
    sheet: str | None = None
    before_wait: Callable[[], None] | None = None  # called when a pipe has nothing more for now


@dataclass(slots=True)
class Row(Generic[Data]):
    text: str  # "" where it has none
    number: int  # of the line on which it starts, or of the row where a format has no lines
    data: Data  # the whole record, as its format keeps it
    blank: bool = False  # it holds no data: a spacer, or the header again


Added = Mapping[str, type]  # the new columns that a writer is to make
Write = Callable[[Row, str, Mapping[str, Any]], None]  # takes each row in turn, its text, and its new cells


class Source(ABC, Generic[Data]):
    """An open file, whose text column is settled. Whatever it has to close goes on `stack`."""

    unit: ClassVar[str] = "line"
    fixed_columns: ClassVar[bool] = True  # or else `columns` grows as rows are read

    columns: list[str]
    text_at: int  # among the columns

    def __init__(self, request: Request, stack: ExitStack) -> None:
        self.request = request
        self.name = describe(request.path)
        self._stack = stack

    def rows(self, needed: Sequence[str] = (), flag: str = "") -> Iterator[Row[Data]]:
        """Stream the rows, once. It is an error if the file lacks a column that is `needed`, which `flag` named."""
        if self.fixed_columns:
            for name in needed:
                find_name(name, self.columns, self.name, flag)
        for row in self._read():
            if fault := text_fault(row.text):
                raise InputError(f"the text on {self.place(row.number)} {fault}")
            yield row
        for name in needed:
            if not matches(name, self.columns):
                find_name(name, self.columns, self.name, flag)

    def place(self, number: int) -> str:
        return f"{self.unit} {number} of {self.name}"

    def cell(self, row: Row[Data], name: str) -> Any:
        """The row's value in a column that `rows` was told is needed."""
        return None if row.blank else self._cell(row, matches(name, self.columns)[0])

    def headings(self) -> list[str]:
        """The columns' names as another format gets them: a repeated one gains ".1", then ".2"."""
        taken = set(self.columns)
        repeats: dict[str, int] = {}
        headings = []
        for name in self.columns:
            heading = name
            while name in repeats and heading in taken:
                repeats[name] += 1
                heading = f"{name}.{repeats[name]}"
            repeats.setdefault(name, 0)
            taken.add(heading)
            headings.append(heading)
        return headings

    def values(self, row: Row[Data], text: str, headings: Sequence[str]) -> dict[str, Any]:
        """The row around another text, for writing in another format."""
        values = {heading: self._cell(row, at) for at, heading in enumerate(headings)}
        if text != row.text:
            values[headings[self.text_at]] = text
        return values

    def json_line(self, row: Row[Data], text: str, headings: Sequence[str], added: Mapping[str, Any]) -> str:
        return json_object({**self.values(row, text, headings), **added})

    @abstractmethod
    def editor(self, file: BinaryIO, added: Added) -> AbstractContextManager[Write]:
        """Write the file again in its own format."""

    @abstractmethod
    def _read(self) -> Iterator[Row[Data]]: ...

    @abstractmethod
    def _cell(self, row: Row[Data], at: int) -> Any: ...

    def _lines(self, most: int, newline: str = "\n") -> Iterator[str]:
        request = self.request
        lines = read_lines(request.path, request.encoding, most, newline, request.before_wait)
        return self._stack.enter_context(closing(cast(Any, lines)))


class BlankRun:
    """Holds back blank rows until a record follows. Spreadsheets and editors leave some after the last one."""

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._counts: list[int] = []  # of each row's copies, since there may be a million

    def ended_by(self, row: Row) -> Iterator[Row]:
        """The rows that were held, if this one is a record."""
        if not row.blank:
            held = chain.from_iterable(map(repeat, self._rows, self._counts))
            self._rows, self._counts = [], []
            return held
        if self._rows and self._rows[-1].data == row.data:
            self._counts[-1] += 1
        else:
            self._rows.append(row)
            self._counts.append(1)
        return iter(())


def without_trailing_blanks(rows: Iterable[Row]) -> Iterator[Row]:
    blanks = BlankRun()
    for row in rows:
        yield from blanks.ended_by(row)
        if not row.blank:
            yield row


def write_text(file: BinaryIO, text: str) -> None:
    file.write(text.encode(errors="backslashreplace"))
