"""Turning a table's label columns into aspects and numbers."""

from collections.abc import Iterable
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.rewriting.aspects import UNLABELLED, UNSTATED, Aspect, as_number
from emb2emb_fast.text.limits import MAX_STYLES

_EMPTY = ("", "nan", "<na>", "#n/a")  # as tables and data frames write a missing value
_MOST_NUMBERS = 100_000


class LabelColumn:
    """Numbers each distinct cell as the rows stream by. What the numbers mean is known only at the end."""

    def __init__(self, name: str, unlabelled: Iterable[str], unstated: Iterable[str]) -> None:
        if not name.strip() or "=" in name:
            raise InputError(f"a label column's name must not be blank or hold '=', got {name!r}")
        self.name = name.strip()
        self._special = {value.casefold(): UNSTATED for value in unstated}
        self._special |= {value.casefold(): UNLABELLED for value in (*_EMPTY, *unlabelled)}
        self._codes: dict[str | float, int] = {}
        self._cells: list[str] = []  # as first spelled

    def code(self, cell: Any) -> int:
        text = "" if cell is None else str(cell).strip()
        number = None if text.casefold() in self._special else as_number(text)
        code = self._codes.setdefault(text.casefold() if number is None else number, len(self._codes))
        if code == len(self._cells):
            self._cells.append(text)
        if code > _MOST_NUMBERS:
            raise InputError(f"the label column {self.name!r} has more than {_MOST_NUMBERS:,} different values")
        return code

    def finish(self) -> tuple[Aspect, list[float]]:
        """The aspect, and the label of each code. A column of numbers is one graded scale."""
        values = sorted((cell for cell in self._cells if cell.casefold() not in self._special), key=str.casefold)
        words = [value for value in values if as_number(value) is None]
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
            aspect = Aspect(self.name, [min(values, key=float), max(values, key=float)], graded=True)
            low, high = aspect.scale
            labels = {value: (float(value) - low) / (high - low) for value in values}
        return aspect, [labels[cell] if cell in labels else self._special[cell.casefold()] for cell in self._cells]
