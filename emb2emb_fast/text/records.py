"""The texts in a file, whatever its format."""

from collections.abc import Iterator, Sequence
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.formats.registry import open_source
from emb2emb_fast.text.formats.source import Request, without_trailing_blanks


def read_texts(
    path: PathLike,
    column: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    sheet: str | None = None,
) -> list[str]:
    """A file's texts, blank ones included: one a line, or one column of a table or of JSON objects.

    Args:
        path: It may be gzipped.
        column: The text's column or key; by default "text", or the only one.
        encoding: Of a text file.
        format: "text", "csv", "tsv", "jsonl", "json", "parquet" or "xlsx". By default the suffix says.
        sheet: Of a workbook; by default the one that has the text column.
    """
    return list(stream_texts(path, column, encoding, format, sheet))


def stream_texts(
    path: PathLike,
    column: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    sheet: str | None = None,
) -> Iterator[str]:
    """As `read_texts`, one at a time."""
    return (text for text, _ in read_table(path, (), column, encoding, format, sheet))


def read_table(
    path: PathLike,
    labels: Sequence[str],
    column: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    sheet: str | None = None,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """As `stream_texts`, where each text comes with a dict of its cells in the columns `labels`."""
    return read_records(Request(path, column, encoding, format, sheet), [labels] if isinstance(labels, str) else labels)


def read_records(
    request: Request, others: Sequence[str] = (), flag: str = "--label", may_be_blank: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """As `read_table`. Errors say that `flag` names the `others`."""
    has_text = False
    with open_source(request) as source:
        for row in without_trailing_blanks(source.rows(others, flag)):
            has_text = has_text or bool(row.text.strip())
            yield row.text, {name: source.cell(row, name) for name in others}
    if not has_text and not may_be_blank:
        if len(source.columns) > 1:
            raise InputError(f"the text column of {source.name} is empty")
        raise InputError(f"{source.name} is empty")
