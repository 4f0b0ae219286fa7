"""The formats by name and by suffix, and the reader and writer of each."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import PurePath
from types import ModuleType
from typing import Any, BinaryIO

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.formats import conversion
from emb2emb_fast.text.formats.delimited import Delimited
from emb2emb_fast.text.formats.json_objects import JsonDocument, JsonLines
from emb2emb_fast.text.formats.plain import Lines
from emb2emb_fast.text.formats.source import Added, BlankRun, Request, Row, Source, Write
from emb2emb_fast.text.lines import describe

FORMATS = ("text", "csv", "tsv", "jsonl", "json", "parquet", "xlsx")
BINARY = ("parquet", "xlsx")

_SUFFIXES = {f".{name}": name for name in FORMATS[1:]} | {".txt": "text", ".ndjson": "jsonl", ".pq": "parquet"}
_UNSUPPORTED = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".feather", ".arrow", ".docx", ".pdf")
_TEXT_READERS: dict[str, type[Source]] = {
    "text": Lines,
    "csv": Delimited,
    "tsv": Delimited,
    "jsonl": JsonLines,
    "json": JsonDocument,
}


def suffix(path: PathLike | None) -> str:
    return "" if path is None else PurePath(str(path).lower().removesuffix(".gz")).suffix


def named_format(path: PathLike | None, given: str | None = None) -> str | None:
    """The format that was `given`, or else the one that the file's name says, if it says any."""
    if given is not None and given not in FORMATS:
        raise InputError(f"unknown format {given!r}; choose from {', '.join(FORMATS)}")
    if given is None and suffix(path) in _UNSUPPORTED:
        raise InputError(f"{path}: {suffix(path)} files are not supported; use one of {', '.join(FORMATS)}")
    return given or _SUFFIXES.get(suffix(path))


def misfits(request: Request) -> dict[str, str]:
    """The options that were given but cannot apply to this file, each with its error."""
    format, name = named_format(request.path, request.format) or "text", describe(request.path)
    found = {}
    if request.column is not None and format == "text":
        found["column"] = f"{name} is read as plain text, so --column cannot apply; for a table, name its --format"
    if request.sheet is not None and format != "xlsx":
        found["sheet"] = f"{name} is no workbook, so --sheet cannot apply"
    if format in BINARY and request.encoding.lower().replace("-", "") != "utf8":
        found["encoding"] = f"{name} states its own encoding, so --encoding cannot apply"
    return found


@contextmanager
def open_source(request: Request) -> Iterator[Source]:
    """The source's own `request` has the format filled in."""
    for message in misfits(request).values():
        raise InputError(message)
    format = named_format(request.path, request.format) or "text"
    if format in BINARY:
        reader = _library("parquet").Parquet if format == "parquet" else _library("workbook").Workbook
    else:
        reader = _TEXT_READERS[format]
    with ExitStack() as stack:
        yield reader(replace(request, format=format), stack)


def open_writer(source: Source, file: BinaryIO, format: str, added: Added) -> AbstractContextManager[Write]:
    if format == source.request.format:
        return source.editor(file, added)
    if format == "text":
        return _dropping_last_blanks(conversion.to_lines(source, file))
    if format in ("jsonl", "json"):
        return _dropping_last_blanks(conversion.to_json(source, file, array=format == "json"))
    if format in BINARY:
        write_table = _library("parquet" if format == "parquet" else "workbook").write_new
    else:
        write_table = conversion.delimited_writer(source, "," if format == "csv" else "\t")
    return _dropping_last_blanks(conversion.to_table(source, file, added, write_table))


@contextmanager
def _dropping_last_blanks(writer: AbstractContextManager[Write]) -> Iterator[Write]:
    """In another format, the empty rows after the last record would become records."""
    blanks = BlankRun()

    def write(row: Row, text: str, added: Mapping[str, Any]) -> None:
        for blank in blanks.ended_by(row):
            write_row(blank, blank.text, {})
        if not row.blank:
            write_row(row, text, added)

    with writer as write_row:
        yield write


def _library(module: str) -> ModuleType:
    try:
        return import_module(f"emb2emb_fast.text.formats.{module}")
    except ModuleNotFoundError as error:
        raise InputError(
            f"Parquet and xlsx files need {error.name}, which comes with: pip install 'emb2emb_fast[tables]'"
        ) from error
