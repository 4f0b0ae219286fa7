"""CSV and TSV. An edit is spliced into the row as it was written, so the other cells keep even their quotes."""

import csv
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.formats.headers import find_header
from emb2emb_fast.text.formats.source import Added, Request, Row, Source, Write, write_text
from emb2emb_fast.text.formats.values import as_text, is_formula
from emb2emb_fast.text.limits import MAX_RECORD
from emb2emb_fast.text.names import DEFAULT_COLUMN, find_text_column, matches

_DELIMITERS = ",;\t|"


class Dialect(NamedTuple):
    delimiter: str
    spaced: bool = False  # spaces follow each delimiter
    quotes: bool = True  # or else a quotation mark is a character like any other

    def reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        quoting = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.spaced, quoting=quoting, strict=True)  # type: ignore[arg-type]


class Record(NamedTuple):
    written: str  # without its line ending
    cells: list[str]
    dialect: Dialect

    def spans(self) -> list[tuple[int, int, bool]]:
        """Where each cell starts and ends in `written`, and whether it is quoted."""
        spans, start = [], 0
        for cell in self.cells:
            while self.dialect.spaced and self.written.startswith(" ", start):
                start += 1
            quoted = self.dialect.quotes and self.written.startswith('"', start)
            end = start + len(_quote(cell) if quoted else cell)
            spans.append((start, end, quoted))
            start = end + 1
        return spans


class Delimited(Source[Record]):
    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))  # the module has no limit for one reader
        self._rest = self._lines(MAX_RECORD, newline="")
        self._delimiters = "\t" + _DELIMITERS if request.format == "tsv" else _DELIMITERS
        self._top: list[tuple[str, Dialect]] = []  # each line down to the header, and how it would be split

        above = find_header(self._possible_headers(), request.column, self.name, self.unit)
        line, dialect = self._top[above]
        self._rest = chain([line], self._rest)
        self._records = self._parse(dialect, above + 1)
        self._header = next(self._records)[1]
        self._title = [line.rstrip("\r\n") for line, _ in self._top[:above]]
        self.columns = self._header.cells
        self.text_at = find_text_column(request.column, self.columns, f"the header on {self.place(above + 1)}")

    @contextmanager
    def editor(self, file: BinaryIO, added: Added) -> Iterator[Write]:
        def write(row: Row[Record], text: str, cells: Mapping[str, Any]) -> None:
            if added and not row.blank:
                line = self._extended(row.data, [cells.get(name) for name in added])
            else:
                line = row.data.written if text == row.text else self._edited(row.data, text)
            write_text(file, line + "\n")

        header = self._extended(self._header, list(added)) if added else self._header.written
        write_text(file, "".join(line + "\n" for line in [*self._title, header]))
        yield write

    def _read(self) -> Iterator[Row[Record]]:
        width = len(self.columns)
        for number, record in self._records:
            cells = record.cells
            if any(cell.strip() for cell in cells[width:]):
                delimiter = record.dialect.delimiter
                advice = f"quote cells that hold {delimiter!r}"
                if any(cell.startswith(' "') for cell in cells):
                    advice = f"remove the space between {delimiter!r} and the quote"
                raise InputError(f"{self.place(number)} has {len(cells)} cells under {width} headings; {advice}")
            empty = not (record.written if width == 1 else "".join(cells)).strip()  # a lone "" is an empty text
            if width > 1 and cells == self.columns:
                yield Row("", number, record, blank=True)
            else:
                yield Row(cells[self.text_at] if self.text_at < len(cells) else "", number, record, blank=empty)

    def _cell(self, row: Row[Record], at: int) -> str:
        return row.data.cells[at] if at < len(row.data.cells) else ""

    def _possible_headers(self) -> Iterator[list[str]]:
        """The cells of a header that would start on each line in turn."""
        wanted = DEFAULT_COLUMN if self.request.column is None else self.request.column
        while (line := next(self._rest, None)) is not None:
            if line.lower().startswith("sep=") and len(line.rstrip("\r\n")) == 5:  # Excel's hint
                self._delimiters = line[4]
                self._top.append((line, Dialect(line[4])))
                yield []
                continue
            splits = [(dialect, self._peek(line, dialect)) for dialect in self._dialects(line)]
            dialect, cells = next((split for split in splits if matches(wanted, split[1])), splits[0])
            self._top.append((line, dialect))
            yield cells

    def _dialects(self, line: str) -> list[Dialect]:
        """The likeliest first, by how often each delimiter stands outside quotes. In a TSV any tab settles it."""
        bare = "".join(line.split('"')[::2])
        if self._delimiters[0] == "\t" and "\t" in line:
            return [Dialect("\t")]
        ranked = sorted(self._delimiters, key=bare.count, reverse=True)
        return [Dialect(mark, mark not in " \t" and f"{mark} " in bare) for mark in ranked]

    def _peek(self, line: str, dialect: Dialect) -> list[str]:
        """A quoted heading may run over several lines. They are read, and put back."""
        taken: list[str] = []
        try:
            return next(dialect.reader(chain([line], _noting(self._rest, taken))))
        except csv.Error:
            return next(dialect._replace(quotes=False).reader([line])) if dialect.delimiter == "\t" else [line.strip()]
        finally:
            if taken:
                self._rest = chain(taken, self._rest)

    def _parse(self, dialect: Dialect, number: int) -> Iterator[tuple[int, Record]]:
        """Each record from the header on, with the number of its first line.

        Spreadsheets quote a TSV's cells as in a CSV, and most other programs do not. A quotation mark that cannot
        be the first kind shows that the file is of the second.
        """
        taken: list[str] = []
        reader = dialect.reader(_noting(self._rest, taken))
        may_be_unquoted = dialect.delimiter == "\t"
        tabs = None
        while True:
            try:
                cells = next(reader, None)
                if (
                    may_be_unquoted
                    and tabs
                    and len(taken) > 1
                    and taken[0].count("\t") == taken[-1].count("\t") == tabs
                ):
                    raise csv.Error("a quotation runs over whole rows")
            except csv.Error as error:
                if not may_be_unquoted:
                    raise InputError(f"{self.place(number)} is not a valid table row: {_cause(error)}") from error
                may_be_unquoted = False
                dialect = dialect._replace(quotes=False)
                reader = dialect.reader(_noting(chain(taken.copy(), self._rest), taken))
                taken.clear()
                continue
            if cells is None:
                return
            tabs = len(cells) - 1 if tabs is None else tabs
            yield number, Record("".join(taken).rstrip("\r\n"), cells, dialect)
            number += len(taken)
            taken.clear()

    def _edited(self, record: Record, text: str) -> str:
        start, end, quoted = record.spans()[self.text_at]
        source = record.cells[self.text_at]
        if is_formula(text) and not is_formula(source):
            text = "'" + text
        if quoted or (record.dialect.quotes and _needs_quotes(text, record.dialect)):
            text = _quote(text)
        return record.written[:start] + text + record.written[end:]

    def _extended(self, record: Record, values: Sequence[Any]) -> str:
        """The record, cut or padded to the header's width, and then the values."""
        spans = record.spans()[: len(self.columns)]
        dialect = record.dialect
        cells = [""] * (len(self.columns) - len(spans))
        for text in map(as_text, values):
            text = "'" + text if is_formula(text) else text
            cells.append(_quote(text) if dialect.quotes and _needs_quotes(text, dialect) else text)
        return (dialect.delimiter + " " * dialect.spaced).join([record.written[: spans[-1][1]], *cells])


def _noting(lines: Iterator[str], taken: list[str]) -> Iterator[str]:
    """The lines, each added to `taken`, which the caller empties after every record."""
    size = 0
    for line in lines:
        size = size + len(line) if taken else len(line)
        taken.append(line)
        if size > MAX_RECORD and len(taken) > 1:
            raise csv.Error("field larger than field limit")
        yield line


def _needs_quotes(text: str, dialect: Dialect) -> bool:
    """Inside a TSV's cell a quotation mark is safe as it is, for readers of both kinds."""
    marks = f"{dialect.delimiter}\r\n" + ('"' if dialect.delimiter != "\t" else "")
    return any(mark in text for mark in marks) or text.startswith('"') or (dialect.spaced and text.startswith(" "))


def _quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _cause(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a quote is never closed, or the row has more than {MAX_RECORD:,} characters"
    if "end of data" in str(error):
        return "a quote is never closed"
    return f"{error}; inside a quoted cell, write a quotation mark twice"
