"""A user's text as passages: which of them need rewriting, and how the results are joined again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.text.sentences import Passage

# In the critic's log-odds of the target style.
_HAS_STYLE = 1.5
_NEUTRAL = 1.5  # among other passages, one must lean this far the wrong way to be touched
_SUCCESS = 1.5


@dataclass
class Part:
    """A passage on its way through the rewriter."""

    whole: str  # the text that it belongs to
    passage: Passage
    odds: float = 0.0
    chosen: bool = False
    rewritten: str | None = None

    @property
    def forms(self) -> list[str]:
        return [word.form for word in self.passage.words]

    @property
    def span(self) -> tuple[int, int]:
        return self.passage.words[0].start, self.passage.words[-1].end


def choose_parts(parts: Sequence[Part]) -> None:
    """Mark the parts of one text that need rewriting.

    A neutral sentence in a review ("We came on Friday.") is left alone. Only where the whole text is
    neutral is a style put into it.
    """
    for part in parts:
        part.chosen = part.odds < -_NEUTRAL
    if parts and not any(part.chosen or part.odds >= _HAS_STYLE for part in parts):
        min(parts, key=lambda part: part.odds).chosen = True


def assemble(text: str, parts: Sequence[Part]) -> Rewrite:
    if not parts:
        return Rewrite(text, text, False, 0.0)
    groups = [list(group) for _, group in groupby(parts, lambda part: part.passage.sentence)]
    sentences = tuple(_join(text, group, group[0].span[0], group[-1].span[1]) for group in groups)
    return _join(text, parts, 0, len(text), sentences)


def _join(text: str, parts: Sequence[Part], start: int, end: int, sentences: tuple[Rewrite, ...] = ()) -> Rewrite:
    pieces: list[str] = []
    position = start
    for part in parts:
        if part.rewritten is not None:
            pieces += text[position : part.span[0]], part.rewritten
            position = part.span[1]
    chosen = [part.odds for part in parts if part.chosen]
    odds = min(chosen) if chosen else max(part.odds for part in parts)
    confidence = (1 + math.tanh(odds / 2)) / 2
    return Rewrite(
        text[start:end], "".join(pieces) + text[position:end], not chosen or odds >= _SUCCESS, confidence, sentences
    )
