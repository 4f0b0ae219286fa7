"""The two seams of the teacher route: a writer rewrites sentences, and a judge says whether a text has a style."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


class Answer(NamedTuple):
    text: str
    objection: str | None = None  # the writer's own


Writer = Callable[[list[str], str], list[Answer]]  # from texts and a style's name
Judge = Callable[[Sequence[str], Sequence[str]], list[str | None]]  # why each text has not wholly its style, or None
