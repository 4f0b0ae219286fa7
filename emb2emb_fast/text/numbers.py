"""Reading a grade that a user wrote."""

import math
import re
from decimal import Decimal
from numbers import Real

_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")


def with_decimal_point(text: str) -> str:
    """Write "4,5" as "4.5", and anything else as it is."""
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text.strip()) else text


def as_number(value: object) -> float | None:
    try:
        number = float(value) if isinstance(value, str | Real | Decimal) else math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else None
