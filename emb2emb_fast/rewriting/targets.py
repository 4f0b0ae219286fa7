"""Giving each text its own target."""

from collections.abc import Iterator
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.rewriting.aspects import Aim, Aspects
from emb2emb_fast.text.limits import is_missing

Aims = tuple[Aim, ...]
Task = tuple[str, Aims | None]  # a text with None stays as it is

_END: Any = object()


def is_no_target(target: Any) -> bool:
    return is_missing(target) or (isinstance(target, str) and not target.strip())


def check_one_each(texts: int, targets: int) -> None:
    if texts != targets:
        raise InputError(f"there are {texts:,} texts but {targets:,} targets in to_each")


def with_own_aims(texts: Iterator[str], targets: Iterator[Any], aspects: Aspects, keep_missing: bool) -> Iterator[Task]:
    count = 0
    for text in texts:
        if (target := next(targets, _END)) is _END:
            raise InputError(f"to_each ends after {count:,} targets, and there are more texts")
        if not is_no_target(target):
            try:
                aims = aspects.aims(target)
            except InputError as error:
                raise InputError(f"item {count} of to_each: {error}") from error
            yield text, aims
        elif keep_missing or not text.strip():
            yield text, None
        else:
            raise InputError(f'item {count} of to_each is missing; pass missing="keep" to leave its text as it is')
        count += 1
    if next(targets, _END) is not _END:
        raise InputError(f"to_each has more targets than the {count:,} texts")
