"""What a user may aim for among a model's styles: for all texts, or for each."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.aspects import Aspects
from emb2emb_fast.text.limits import is_missing
from emb2emb_fast.text.names import fold, matches
from emb2emb_fast.text.numbers import as_number, with_decimal_point
from emb2emb_fast.text.styles import find_style

To = str | float | Sequence[str] | Mapping[str, str | float] | None

_OTHER = "other"
_END = object()
# A graded target's log-odds peak at its level, about where a plain target's stop paying, and fall off to both sides.
_PEAK_LOGIT, _PEAK_SLOPE = 7, 5


class Target(NamedTuple):
    """What an editor or a checker is to aim for.

    Attributes:
        aspect: The number of the aspect, which is 0 in a model of named styles.
        style: Its place in `Rewriter.styles`.
        level: The probability wanted of that style. Below 1 the target is graded.
    """

    aspect: int
    style: int
    level: float = 1.0

    @property
    def is_graded(self) -> bool:
        return self.level < 1

    def logit(self, odds: Tensor) -> Tensor:
        """How well the log-odds `odds` [..., styles] meet it: the higher, the better."""
        own = odds[..., self.style]
        if not self.is_graded:
            return own
        return _PEAK_LOGIT - _PEAK_SLOPE * (own - math.log(self.level / (1 - self.level))).abs()


Targets = tuple[Target, ...]  # at most one for each aspect, in their order
Task = tuple[str, Targets | None]  # a text with None stays as it is


class SourceStyles(NamedTuple):
    """What the user knows of the sources, which counts for more than what the checker reads."""

    styles: Targets = ()
    differ: bool = False  # from every target

    def meets(self, target: Target) -> bool | None:
        """None where it is not known."""
        own = [style == target for style in self.styles if style.aspect == target.aspect]
        return False if self.differ else own[0] if own else None


def parse_targets(aspects: Aspects, to: object) -> Targets:
    """Read "positive", 0.7, "food=Positive", a list of such strings, or {"food": "Positive"}."""
    if isinstance(to, Mapping):
        pairs = list(to.items())
    else:
        given = to if isinstance(to, Iterable) and not isinstance(to, str) else [to]
        pairs = [_name_and_value(aspects, one) for one in given]
    targets = sorted(_target(aspects, name, value) for name, value in pairs or [(None, None)])
    for first, second in pairwise(targets):
        if first.aspect == second.aspect:
            name = aspects.all[first.aspect].name or "the style"
            raise InputError(f"there are two targets for {name}; give one, or one for each text as to_each")
    return tuple(targets)


def parse_source_styles(aspects: Aspects, from_style: To) -> SourceStyles:
    """As a target, or "other" for any style but the target, unless the model has a style of that name."""
    if from_style is None:
        return SourceStyles()
    given = [from_style] if isinstance(from_style, str) else from_style
    is_other = isinstance(given, Sequence) and [fold(str(name)) for name in given] == [_OTHER]
    if is_other and not matches(_OTHER, aspects.styles):
        return SourceStyles(differ=True)
    try:
        return SourceStyles(parse_targets(aspects, from_style))
    except InputError as error:
        raise InputError(f"the style of the sources: {error}") from error


def _name_and_value(aspects: Aspects, given: object) -> tuple[str | None, object]:
    if isinstance(given, str) and aspects.all[0].name and "=" in given:
        name, _, value = given.partition("=")
        return name, value
    return None, given


def _target(aspects: Aspects, name: object, value: object) -> Target:
    names = [aspect.name for aspect in aspects.all]
    if name is None and len(names) > 1:
        raise InputError(f"aim for ASPECT=VALUE, as in {', '.join(aspects.styles)}; got {value!r}")
    if name is not None and not matches(str(name), names):
        known = ", ".join(names)
        raise InputError(f"unknown aspect {name!r}; " + (f"choose from {known}" if known else "this model has none"))
    number = 0 if name is None else matches(str(name), names)[0]
    aspect, first = aspects.all[number], aspects.spans[number].start

    grade = as_number(with_decimal_point(value) if isinstance(value, str) else value)
    if grade is None or len(aspect.values) > 2 or matches(str(value), aspect.values):
        return Target(number, first + find_style(None if value is None else str(value), aspect.values))
    low, high = aspect.scale
    if not low <= grade <= high:
        raise InputError(f"a graded target for {aspect.name or 'the style'} must lie in {low:g}..{high:g}, got {value}")
    share = (grade - low) / (high - low)
    return Target(number, first + 1, share) if share >= 0.5 else Target(number, first, 1 - share)


def is_no_target(target: object) -> bool:
    return is_missing(target) or (isinstance(target, str) and not target.strip())


def check_one_each(texts: int, targets: int) -> None:
    if texts != targets:
        raise InputError(f"there are {texts:,} texts but {targets:,} targets in to_each")


def with_own_targets(
    texts: Iterator[str], each: Iterator[object], aspects: Aspects, keep_missing: bool
) -> Iterator[Task]:
    count = 0
    for text in texts:
        if (to := next(each, _END)) is _END:
            raise InputError(f"to_each ends after {count:,} targets, and there are more texts")
        if not is_no_target(to):
            try:
                targets = parse_targets(aspects, to)
            except InputError as error:
                raise InputError(f"item {count} of to_each: {error}") from error
            yield text, targets
        elif keep_missing or not text.strip():
            yield text, None
        else:
            raise InputError(f'item {count} of to_each is missing; pass missing="keep" to leave its text as it is')
        count += 1
    if next(each, _END) is not _END:
        raise InputError(f"to_each has more targets than the {count:,} texts")
