"""What counts as a list of texts, and how large one may be."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from emb2emb_fast.errors import InputError

MAX_CHARACTERS = 100_000  # in one text or line
MAX_RECORD = 1_000_000  # characters in a table's row or a JSON line, with its other columns
MAX_WHOLE_FILE = 100_000_000  # characters of a JSON document, or unpacked bytes of a workbook: neither is streamed
MAX_STYLES = 64


def column_names(table: Any) -> list[Any] | None:
    """The columns of a dict batch, a pandas or Polars frame, an Arrow table or a dataset; None for anything else."""
    if isinstance(table, Mapping):
        return list(table)
    for attribute in "column_names", "columns":
        if hasattr(type(table), attribute):
            names = getattr(table, attribute)
            return [] if names is None else list(names)  # a streamed dataset may not know them
    return None


def is_missing(value: Any) -> bool:
    """Whether it is None, a NaN, or pandas' NA."""
    if isinstance(value, float):
        return value != value
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def column_values(column: Iterable[Any], name: str = "texts") -> Iterator[Any]:
    """The items of a list, a Series, an array or any other single column, as Python's own values."""
    if (columns := column_names(column)) is not None:
        example = "text" if "text" in columns or not columns else columns[0]
        raise InputError(
            f"{name} must be a list of strings, got a whole {type(column).__name__};"
            f" pass one of its columns, as in data[{example!r}]"
        )
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise InputError(f"{name} must be a list of strings, got one {type(column).__name__}")
    return (value.as_py() if hasattr(value, "as_py") else value for value in column)


def text_fault(text: str) -> str | None:
    """Why a string cannot be taken as a text, as the rest of a sentence about it."""
    if len(text) > MAX_CHARACTERS:
        return f"has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}"
    if not text.isascii() and text.encode(errors="replace").decode() != text:
        return "is not valid Unicode: it was cut inside a character, or decoded with the wrong encoding"
    return None


def checked_texts(
    texts: Iterable[str], name: str = "texts", *, missing_as_blank: bool = False, if_missing: str = "drop or fill it"
) -> Iterator[str]:
    """`if_missing` is the advice for a missing value that is refused."""
    for number, text in enumerate(column_values(texts, name)):
        if missing_as_blank and is_missing(text):
            text = ""
        if not isinstance(text, str):
            advice = f", a missing value; {if_missing}" if is_missing(text) else ""
            if isinstance(text, Mapping):
                advice = "; pass each one's text, as in [row['text'] for row in rows]"
            raise InputError(f"{name} must hold strings, but item {number} is a {type(text).__name__}{advice}")
        if fault := text_fault(text):
            raise InputError(f"item {number} of {name} {fault}")
        yield text


def check_texts(texts: Iterable[str], name: str = "texts", *, missing_as_blank: bool = False) -> list[str]:
    return list(checked_texts(texts, name, missing_as_blank=missing_as_blank))


def filled_length(texts: Sequence[str]) -> int:
    """How many there are, without the blank ones at the end."""
    return next((at for at in range(len(texts), 0, -1) if texts[at - 1].strip()), 0)
