"""Excel workbooks. openpyxl reads them, and makes new ones.

Saving through it would drop charts and formulas' values and round numbers, so `sheet_xml` edits one that exists.
"""

import datetime
import io
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from typing import IO, Any, BinaryIO

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ERROR_CODES
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.formats import sheet_xml
from emb2emb_fast.text.formats.binary import open_seekable
from emb2emb_fast.text.formats.headers import find_header
from emb2emb_fast.text.formats.source import Added, Request, Row, Source, Write
from emb2emb_fast.text.formats.values import as_text
from emb2emb_fast.text.limits import MAX_WHOLE_FILE
from emb2emb_fast.text.names import find_name, find_text_column, listed

_MOST_ROWS, _MOST_COLUMNS = 1_048_576, 16_384  # in a sheet
_EXACT_DIGITS = 15  # that a sheet keeps of a whole number

Cells = tuple[Any, ...]


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl undoes one of a string's escapes and not the others, after which they cannot be told apart."""
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            self.shared_strings = sheet_xml.shared_strings(self.archive.read(part.PartName.lstrip("/")))


class Workbook(Source[Cells]):
    unit = "row"

    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        with open_seekable(request.path, MAX_WHOLE_FILE) as file, self._reading():
            self._package = self._unpacked(file)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of features that it would lose on saving
                reader = _Reader(self._package, read_only=True, data_only=True, keep_links=False)
                reader.read()
        self._sheet, above = self._find_table(reader.wb.worksheets)
        self.name = f"{self.name} (sheet {self._sheet.title!r})"
        self._header_row = above + 1
        self._cells = self._sheet_rows(self._sheet)
        for _ in range(above):
            next(self._cells)
        self.columns = [as_text(cell) for cell in next(self._cells)]
        self.text_at = find_text_column(request.column, self.columns, f"the header on {self.place(self._header_row)}")

    def values(self, row: Row[Cells], text: str, headings: Sequence[str]) -> dict[str, Any]:
        """A cell to the right of the header gets its column's letter for a heading."""
        values = super().values(row, text, headings)
        for at in range(len(headings), len(row.data)):
            if row.data[at] is not None:
                values[f"({openpyxl.utils.get_column_letter(at + 1)})"] = row.data[at]
        return values

    @contextmanager
    def editor(self, file: BinaryIO, added: Added) -> Iterator[Write]:
        edits: dict[int, list[Any]] = {self._header_row: list(added)} if added else {}

        def write(row: Row[Cells], text: str, cells: Mapping[str, Any]) -> None:
            if cells:
                edits[row.number] = [cells[name] for name in added]
            elif text != row.text:
                edits[row.number] = [text]

        yield write
        edited = io.BytesIO()  # a zip file is written with seeks
        with zipfile.ZipFile(self._package) as old, zipfile.ZipFile(edited, "w") as new:
            for part in old.infolist():
                content = old.read(part)
                if edits and part.filename == self._sheet._worksheet_path:
                    content = sheet_xml.edit(content, edits, None if added else self.text_at + 1, self.place)
                new.writestr(zipfile.ZipInfo(part.filename, part.date_time), content, zipfile.ZIP_DEFLATED)
        file.write(edited.getbuffer())

    def _read(self) -> Iterator[Row[Cells]]:
        for number, cells in enumerate(self._cells, self._header_row + 1):
            if not cells or (len(cells) > 1 and list(cells) == self.columns):
                yield Row("", number, cells, blank=True)
                continue
            text = cells[self.text_at] if self.text_at < len(cells) else None
            yield Row(text if isinstance(text, str) and text not in ERROR_CODES else "", number, cells)

    def _cell(self, row: Row[Cells], at: int) -> Any:
        return row.data[at] if at < len(row.data) else None

    def _unpacked(self, file: IO[bytes]) -> io.BytesIO:
        """The workbook without its compression. No more of a part is inflated than its stated size."""
        too_large = InputError(
            f"{self.name} unpacks to more than {MAX_WHOLE_FILE // 10**6} MB, the limit for a workbook;"
            " save it as CSV or Parquet, which have none"
        )
        if file.seek(0, io.SEEK_END) > MAX_WHOLE_FILE:
            raise too_large
        package = io.BytesIO()
        with zipfile.ZipFile(file) as packed, zipfile.ZipFile(package, "w") as unpacked:
            if sum(part.file_size for part in packed.infolist()) > MAX_WHOLE_FILE:
                raise too_large
            for part in packed.infolist():
                if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError("it is compressed in a way that Excel does not use")
                with packed.open(part) as content:
                    unpacked.writestr(zipfile.ZipInfo(part.filename, part.date_time), content.read(part.file_size))
        return package

    def _find_table(self, sheets: list[Any]) -> tuple[Any, int]:
        """The named sheet, or the only one in view with the text column, and how many rows are above its header."""
        if self.request.sheet is not None:
            sheets = [sheets[find_name(self.request.sheet, [s.title for s in sheets], self.name, "--sheet", "sheet")]]
        else:
            sheets = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        found, faults = [], []
        for sheet in sheets:
            rows = ([as_text(cell) for cell in cells] for cells in self._sheet_rows(sheet))
            try:
                found.append(
                    (sheet, find_header(rows, self.request.column, f"{self.name} (sheet {sheet.title!r})", "row"))
                )
            except InputError as fault:
                faults.append(fault)
        if len(found) > 1:
            titles = listed([sheet.title for sheet, _ in found])
            raise InputError(f"several sheets of {self.name} have the text column; choose from {titles} with --sheet")
        if not found:
            telling = [fault for fault in faults if not str(fault).endswith("is empty")]
            raise telling[0] if telling else InputError(f"{self.name} is empty")
        return found[0]

    def _sheet_rows(self, sheet: Any) -> Iterator[Cells]:
        """Every row from the first, without the empty cells at its end."""
        sheet.reset_dimensions()  # some programs state them wrongly, and rows past them would be missed
        with self._reading():
            for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
                if number > _MOST_ROWS:
                    raise ValueError(f"a sheet has more than {_MOST_ROWS:,} rows")
                width = len(cells)
                while width and cells[width - 1] in (None, ""):
                    width -= 1
                yield tuple(sheet_xml.unescape(cell) if isinstance(cell, str) else cell for cell in cells[:width])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except zipfile.BadZipFile as error:
            raise InputError(
                f"{self.name} is not an xlsx workbook, or is damaged or has a password; if it is a table saved as"
                " text, name its --format"
            ) from error
        except Exception as error:  # openpyxl passes on whatever its parsers raise
            raise InputError(f"cannot read {self.name} as a workbook: {' '.join(str(error).split())[:160]}") from error


def write_new(file: BinaryIO, kinds: Mapping[str, type], rows: Iterable[Mapping[str, Any]]) -> None:
    if len(kinds) > _MOST_COLUMNS:
        raise InputError(f"a sheet holds at most {_MOST_COLUMNS:,} columns, and there are {len(kinds):,}")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    try:
        sheet.append([_new_cell(sheet, name, 1) for name in kinds])
        for number, row in enumerate(rows, 2):
            if number > _MOST_ROWS:
                raise InputError(f"a sheet holds at most {_MOST_ROWS:,} rows; write CSV or Parquet")
            sheet.append([_new_cell(sheet, row.get(name), number) for name in kinds])
    finally:
        book.save(content := io.BytesIO())  # this also removes its scratch file
    file.write(content.getbuffer())


def _new_cell(sheet: Any, value: Any, row: int) -> Any:
    """What a sheet cannot hold exactly goes in as text, and text is never taken for a formula."""
    if value is None or isinstance(value, bool) or _is_sheet_time(value):
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    if _is_sheet_number(value):
        cell = WriteOnlyCell(sheet, str(value))  # given a float, openpyxl writes 16 of its 17 digits
        cell.data_type = "n"
        return cell
    cell = WriteOnlyCell(sheet, "")
    cell._value = sheet_xml.escape(as_text(value), f"row {row} of the output")  # the setter would cut it short
    return cell


def _is_sheet_number(value: Any) -> bool:
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= _EXACT_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _is_sheet_time(value: Any) -> bool:
    """A sheet has no time zones, nothing finer than a millisecond, and no sound date before March 1900."""
    if not isinstance(value, datetime.date | datetime.time):
        return False
    exact = getattr(value, "microsecond", 0) % 1000 == 0 and not getattr(value, "nanosecond", 0)
    return exact and getattr(value, "tzinfo", None) is None and getattr(value, "year", 1901) > 1900
