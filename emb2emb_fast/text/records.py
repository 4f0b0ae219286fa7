"""The texts in a file of lines, CSV, TSV or JSON Lines, each with the means to write its record back."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.limits import MAX_CHARACTERS
from emb2emb_fast.text.lines import describe, read_lines

FORMATS = ("text", "csv", "tsv", "jsonl")
_SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_MAX_RECORD = 10 * MAX_CHARACTERS  # a line that holds other columns too
_FORMULA_STARTS = ("=", "+", "-", "@")


def _no_cell(name: str) -> Any:
    raise InputError(f"plain text has no column {name!r}; give a table, or name its --format")


class Record(NamedTuple):
    text: str | None  # None for a table's header
    render: Callable[[str], str]  # the record around another text, without its line ending
    cell: Callable[[str], Any] = _no_cell  # another column's value


def read_records(
    path: PathLike | None, column: str | None = None, encoding: str = "utf-8", format: str | None = None
) -> Iterator[Record]:
    """Stream the records of a file, or of standard input. The file's suffix gives the default `format`."""
    format = format or _SUFFIXES.get(PurePath(describe(path).lower().removesuffix(".gz")).suffix, "text")
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if format == "text":
        return _plain(read_lines(path, encoding, MAX_CHARACTERS), describe(path))
    if format == "jsonl":
        return _json_lines(read_lines(path, encoding, _MAX_RECORD), describe(path), column)
    return _table(
        read_lines(path, encoding, _MAX_RECORD, ""), describe(path), column, ",;\t" if format == "csv" else "\t"
    )


def read_texts(
    path: PathLike, column: str | None = None, encoding: str = "utf-8", format: str | None = None
) -> list[str]:
    """A file's texts, blank ones included: one a line, or those in `column` of a table or of JSON Lines."""
    return list(stream_texts(path, column, encoding, format))


def stream_texts(
    path: PathLike, column: str | None = None, encoding: str = "utf-8", format: str | None = None
) -> Iterator[str]:
    """As `read_texts`, one at a time."""
    return (text for text, _ in read_table(path, (), column, encoding, format))


def read_table(
    path: PathLike, labels: Sequence[str], column: str | None = None, encoding: str = "utf-8", format: str | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Stream each record's text, with its cells in the columns `labels`."""
    empty = True
    for record in read_records(path, column, encoding, format):
        if record.text is not None:
            empty = empty and not record.text.strip()
            yield record.text, {name: record.cell(name) for name in labels}
    if empty:
        raise InputError(f"{path} is empty")


def _plain(lines: Iterator[str], name: str) -> Iterator[Record]:
    for number, line in enumerate(lines):
        text = line.rstrip("\r\n")
        if number == 0 and "\r" in text and not line.endswith("\n"):
            raise InputError(f"{name} ends its lines with carriage returns alone; save it with LF or CRLF")
        yield Record(text, str)


def _find_column(column: str | None, names: Sequence[str], where: str, flag: str = "--column") -> int:
    """The named column; by default the only one, or the one called "text"."""
    if column is None and len(names) == 1:
        return 0
    wanted = column or "text"
    exact = [at for at, name in enumerate(names) if name == wanted]
    found = exact or [at for at, name in enumerate(names) if name.strip().casefold() == wanted.strip().casefold()]
    if len(found) > 1:
        raise InputError(f"{where} has more than one column named {wanted!r}")
    if not found:
        listed = ", ".join(repr(name[:30]) for name in names[:12])
        raise InputError(f"{where} has no column {wanted!r}; choose from {listed} with {flag}")
    return found[0]


def _json_lines(lines: Iterator[str], name: str, column: str | None) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            yield Record("", str, lambda _: None)
            continue
        where = f"line {number} of {name}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where} is not JSON: {error}") from error
        if not isinstance(record, dict):
            raise InputError(f"{where} is not a JSON object")
        key = list(record)[_find_column(column, list(record), where)]
        if not isinstance(record[key], str | None):
            raise InputError(f"{key!r} on {where} is not a string")
        yield Record(record[key] or "", partial(_render_json, line, record, key), partial(_json_cell, record))


def _json_cell(record: dict[str, Any], name: str) -> Any:
    folded = {key.strip().casefold(): value for key, value in record.items()}
    return record.get(name, folded.get(name.strip().casefold()))


def _render_json(line: str, record: dict[str, Any], key: str, text: str) -> str:
    if text == (record[key] or ""):
        return line.rstrip("\r\n")
    return json.dumps(record | {key: text}, ensure_ascii=line.isascii())


def _table(lines: Iterator[str], name: str, column: str | None, delimiters: str) -> Iterator[Record]:
    above = 0
    for header in lines:
        if header.lower().startswith("sep=") and len(header.rstrip("\r\n")) == 5:  # Excel's hint
            delimiters = header[4]
        elif header.strip().strip(delimiters):
            break
        above += 1
    else:
        return
    delimiter = max(delimiters, key=lambda mark: "".join(header.split('"')[::2]).count(mark))
    rows = csv.reader(chain([header], lines), delimiter=delimiter, strict=True)
    try:
        names = next(rows)
        at, place = (
            _find_column(column, names, f"the first row of {name}"),
            cache(lambda label: _find_column(label, names, name, "--label")),
        )
        if len(names) == 1 and column is None and names[0].strip().casefold() != "text":
            raise InputError(f"{name} may have no header: pass --column {names[0][:30]!r}, or else --format text")
        yield Record(None, partial(_render_row, names, len(names), delimiter))
        for row in rows:
            if any(row[len(names) :]):
                where = f"line {above + rows.line_num} of {name}"
                raise InputError(
                    f"{where} has {len(row)} cells under {len(names)} headings; quote cells that hold {delimiter!r}"
                )
            cell = partial(_row_cell, row, place)
            yield Record(row[at] if at < len(row) else "", partial(_render_row, row, at, delimiter), cell)
    except csv.Error as error:
        raise InputError(f"line {above + rows.line_num} of {name} is not a valid table row: {error}") from error


def _row_cell(row: list[str], place: Callable[[str], int], name: str) -> str:
    return row[at] if (at := place(name)) < len(row) else ""


def _render_row(row: list[str], at: int, delimiter: str, text: str) -> str:
    if at < len(row):
        # An edit must not turn a text into a formula.
        if text.lstrip().startswith(_FORMULA_STARTS) and not row[at].lstrip().startswith(_FORMULA_STARTS):
            text = "'" + text
        row = [*row[:at], text, *row[at + 1 :]]
    csv.writer(out := io.StringIO(), delimiter=delimiter).writerow(row)
    return out.getvalue().removesuffix("\r\n")
