"""A model's styles, grouped into aspects, and what a user may aim for among them.

A text has one value of each aspect. A model trained on named styles has a single aspect, with no name.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.limits import MAX_STYLES
from emb2emb_fast.text.names import matches
from emb2emb_fast.text.styles import check_style_names, find_style

# A label is the number of its aspect's value, or lies between two numbers for a graded aspect, or is one of these.
UNLABELLED = math.nan
UNSTATED = -1.0  # the text is known to say nothing of the aspect

_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")

Goal = str | float | Sequence[str] | Mapping[str, str | float] | None


@dataclass(frozen=True)
class Aspect:
    name: str
    values: list[str]
    graded: bool = False  # its two values are then the ends of a scale of numbers

    @property
    def scale(self) -> tuple[float, float]:
        return (float(self.values[0]), float(self.values[1])) if self.graded else (0.0, 1.0)


class Aim(NamedTuple):
    aspect: int
    style: int  # among all the aspects' styles
    level: float = 1.0  # the probability wanted of that style

    def merit(self, odds: Tensor) -> Tensor:
        """From the critic's log-odds [..., S], the style's own; for a graded aim, a like peak at its level."""
        own = odds[..., self.style]
        return own if self.level == 1 else 7 - 5 * (own - math.log(self.level / (1 - self.level))).abs()


class Aspects:
    def __init__(self, aspects: Sequence[Aspect]) -> None:
        self.all = list(aspects)
        for aspect in aspects:
            if not isinstance(aspect.name, str):
                raise InputError(f"an aspect's name must be a string, got {aspect.name!r}")
            check_style_names(aspect.values)
            if not -math.inf < aspect.scale[0] < aspect.scale[1] < math.inf:
                raise InputError(f"the scale of {aspect.name!r} must rise, got {aspect.values}")
        self.sizes = [len(aspect.values) for aspect in aspects]
        if not 2 <= sum(self.sizes) <= MAX_STYLES:
            raise InputError(f"the aspects must have from 2 to {MAX_STYLES} values in all, got {sum(self.sizes)}")
        self.spans = [slice(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]
        self.styles = [f"{a.name}={value}" if len(aspects) > 1 else value for a in aspects for value in a.values]
        self.aspect_of = [number for number, size in enumerate(self.sizes) for _ in range(size)]
        # The latent classifier has one logit for a pair of values, that of the second, and else one a value.
        self.logit_styles = [s for at in self.spans for s in range(at.start + (at.stop - at.start == 2), at.stop)]

    def aims(self, to: Goal) -> tuple[Aim, ...]:
        """Read "positive", 0.7, "food=Positive", a list of such strings, or {"food": "Positive"}."""
        wishes: Iterable[Any] = [to] if isinstance(to, str) or not isinstance(to, Iterable) else to
        pairs = to.items() if isinstance(to, Mapping) else map(self._split, wishes)
        aims = sorted(self._aim(name, value) for name, value in pairs) or [self._aim(None, None)]
        for first, second in pairwise(aims):
            if first.aspect == second.aspect:
                name = self.all[first.aspect].name or "the style"
                raise InputError(f"there are two targets for {name}; give one, or one for each text as to_each")
        return tuple(aims)

    def shares(self, labels: Tensor) -> Tensor:
        """Each style's probability [N, S] under labels [N, A]; NaN where unlabelled."""
        labels = labels[:, self.aspect_of]
        numbers = labels.new_tensor([number for size in self.sizes for number in range(size)])
        even = labels.new_tensor([1 / self.sizes[aspect] for aspect in self.aspect_of])
        return even.where(labels == UNSTATED, (1 - (labels - numbers).abs()).clamp(min=0))

    def stated_shares(self, labels: Tensor) -> Tensor:
        """As `shares`, but zero for an aspect that is unlabelled or unstated."""
        return self.shares(labels).where(labels[:, self.aspect_of] >= 0, 0)

    def classifier_shares(self, logits: Tensor) -> Tensor:
        """Each style's probability [N, S] under the latent classifier's logits."""
        parts = logits.sigmoid().split([1 if size == 2 else size for size in self.sizes], 1)
        return torch.cat([torch.cat([1 - part, part], 1) if part.shape[1] == 1 else part for part in parts], 1)

    def _split(self, wish: Any) -> tuple[str | None, Any]:
        if isinstance(wish, str) and self.all[0].name and "=" in wish:
            name, _, value = wish.partition("=")
            return name, value
        return None, wish

    def _aim(self, name: str | None, value: Any) -> Aim:
        names = [aspect.name for aspect in self.all]
        if name is None and len(names) > 1:
            raise InputError(f"aim for ASPECT=VALUE, as in {', '.join(self.styles)}; got {value!r}")
        if name is not None and not matches(str(name), names):
            known = ", ".join(aspect.name for aspect in self.all)
            raise InputError(
                f"unknown aspect {name!r}; " + (f"choose from {known}" if known else "this model has none")
            )
        number = 0 if name is None else matches(str(name), names)[0]
        aspect, first = self.all[number], self.spans[number].start
        named = matches(str(value), aspect.values)
        if named or len(aspect.values) > 2 or (grade := as_number(with_decimal_point(value))) is None:
            return Aim(number, first + find_style(None if value is None else str(value), aspect.values))
        low, high = aspect.scale
        if not low <= grade <= high:
            raise InputError(
                f"a graded target for {aspect.name or 'the style'} must lie in {low:g}..{high:g}, got {value}"
            )
        share = (grade - low) / (high - low)
        return Aim(number, first + (share >= 0.5), max(share, 1 - share))


def with_decimal_point(value: Any) -> Any:
    """Write "4,5" as "4.5", and anything else as it is."""
    return value.replace(",", ".") if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value.strip()) else value


def as_number(value: Any) -> float | None:
    try:
        number = float(value) if isinstance(value, str | Real | Decimal) else math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else None
