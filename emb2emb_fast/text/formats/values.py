"""A cell's value, on its way from one format to another."""

import datetime
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from emb2emb_fast.errors import InputError

_FORMULA = re.compile(r"\s*[=+@-]")
_SIGNED_NUMBER = re.compile(r"\s*[+-]\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class JsonText:
    """A list, an object, or a number that no float holds, as its file spelled it."""

    spelling: str


def is_formula(cell: str) -> bool:
    """Whether a spreadsheet that opens a CSV file would compute this cell."""
    return bool(_FORMULA.match(cell)) and not _SIGNED_NUMBER.fullmatch(cell)


def as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        raise InputError("a cell holds raw bytes, which only Parquet can keep; write a .parquet file")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bool | JsonText | Mapping | list | tuple):
        return as_json(value)
    return str(value)


def as_json(value: Any) -> str:
    """JSON has no NaN and no infinity: the first is null, and the second a string."""
    if isinstance(value, JsonText):
        return value.spelling
    if isinstance(value, Mapping):
        return json_object(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_json, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return "null" if math.isnan(value) else f'"{value}"'
    if isinstance(value, Decimal):
        return str(value)
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    return json.dumps(as_text(value), ensure_ascii=False)


def json_object(values: Mapping[str, Any]) -> str:
    members = (f"{as_json(str(name))}: {as_json(value)}" for name, value in values.items())
    return f"{{{', '.join(members)}}}"
