"""Turning a table's label columns into aspects and numbers."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.aspects import Aspect
from emb2emb_fast.text.limits import MAX_STYLES
from emb2emb_fast.text.names import fold
from emb2emb_fast.text.numbers import as_number, with_decimal_point
from emb2emb_fast.training.shares import UNLABELLED, UNSTATED

DEFAULT_NO_LABEL = ("no majority", "n/a")
DEFAULT_UNSTATED = ("unknown",)

_EMPTY = ("", "nan", "<na>", "#n/a")  # as tables and data frames write a missing value
_MOST_NUMBERS = 100_000
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class LabelColumn:
    """Numbers each distinct cell as the rows stream by. What the numbers mean is known only at the end."""

    def __init__(self, name: str, unlabelled: Sequence[str], unstated: Sequence[str]) -> None:
        if not name.strip() or "=" in name:
            raise InputError(f"a label column's name must not be blank or hold '=', got {name!r}")
        self.name = name.strip()
        self._special = {fold(value): UNSTATED for value in unstated}
        self._special |= {fold(value): UNLABELLED for value in (*_EMPTY, *unlabelled)}
        # Words that are special by default, and not by the user's choice, with the flag that sets them.
        self._assumed = dict.fromkeys(unstated if unstated is DEFAULT_UNSTATED else (), "--unstated")
        for value in unlabelled:
            self._assumed.pop(fold(value), None)
        if unlabelled is DEFAULT_NO_LABEL:
            self._assumed |= dict.fromkeys(unlabelled, "--no-label")
        self._assumed_rows: Counter[str] = Counter()
        self._codes: dict[str | float, int] = {}
        self._cells: list[str] = []  # as first spelled

    def code(self, cell: Any) -> int:
        text = "" if cell is None else str(cell).strip()
        folded = fold(text)
        if folded in self._assumed:
            self._assumed_rows[folded] += 1
        number = None if folded in self._special else as_number(text)
        code = self._codes.setdefault(folded if number is None else number, len(self._codes))
        if code == len(self._cells):
            self._cells.append(text)
        if code > _MOST_NUMBERS:
            raise InputError(f"the label column {self.name!r} has more than {_MOST_NUMBERS:,} different values")
        return code

    def finish(self) -> tuple[Aspect, list[float]]:
        """The aspect, and the label of each code. A column of numbers is one graded scale."""
        for word, rows in self._assumed_rows.items():
            flag = self._assumed[word]
            warnings.warn(
                f"{rows:,} row(s) of {self.name!r} say {word!r}, which is not taken as a style;"
                f" pass {flag} {word!r} to confirm that, or {flag} '' to make it one",
                stacklevel=2,
            )
        values = sorted((cell for cell in self._cells if fold(cell) not in self._special), key=str.casefold)
        words = [value for value in values if as_number(with_decimal_point(value)) is None]
        if words and len(values) - len(words) > 2:
            raise InputError(
                f"the label column {self.name!r} mixes numbers with {words[0]!r}; if that means no label,"
                " name it with --no-label"
            )
        if len(values) < 2 or len(words) > MAX_STYLES:
            raise InputError(
                f"the label column {self.name!r} needs 2 to {MAX_STYLES} different values, got {len(values)}"
            )
        if words:
            aspect, labels = Aspect(self.name, values), {value: float(at) for at, value in enumerate(values)}
        else:
            aspect, labels = self._graded(values)
        return aspect, [labels[cell] if cell in labels else self._special[fold(cell)] for cell in self._cells]

    def _graded(self, values: list[str]) -> tuple[Aspect, dict[str, float]]:
        commas = [value for value in values if "," in value]
        if commas and all(map(_THOUSANDS.fullmatch, commas)):
            raise InputError(
                f"in the label column {self.name!r}, the comma in {commas[0]!r} may mark decimals or thousands;"
                " write the numbers with a point or with no comma"
            )
        numbers = {value: with_decimal_point(value) for value in values}
        aspect = Aspect(self.name, [min(numbers.values(), key=float), max(numbers.values(), key=float)], graded=True)
        low, high = aspect.scale
        if low == high:
            raise InputError(f"the label column {self.name!r} needs 2 to {MAX_STYLES} different values, got 1")
        return aspect, {value: (float(number) - low) / (high - low) for value, number in numbers.items()}
