"""A user's text as passages, and how their rewrites are joined again."""

from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.text.sentences import Passage
from emb2emb_fast.text.spelling import respell
from emb2emb_fast.text.words import split_words

BATCH = 512  # passages


class Verdict(NamedTuple):
    """How a passage stands toward one aim."""

    chosen: bool  # for rewriting
    confidence: float
    success: bool


class Part:
    """A passage on its way through the rewriter."""

    def __init__(self, whole: str, passage: Passage) -> None:
        self.span = passage.words[0].start, passage.words[-1].end  # in the user's text
        self.context, self.passage = whole, passage  # its words' own spans are in `context`
        self.verdicts: list[Verdict] = []

    @property
    def forms(self) -> list[str]:
        return [word.form for word in self.passage.words]

    @property
    def text(self) -> str:
        return self.context[self.passage.words[0].start : self.passage.words[-1].end]

    def write(self, forms: Sequence[str], common: Container[str]) -> None:
        """Become these words, in the author's spelling. With none, it stays as it is."""
        if words := split_words(text := respell(self.context, self.passage, forms, common)):
            self.context, self.passage = text, self.passage._replace(words=words)


def in_groups(parts: Sequence[Part]) -> Iterator[Sequence[Part]]:
    """One long text can overfill a batch."""
    return (parts[at : at + BATCH] for at in range(0, len(parts), BATCH))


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
        pieces += text[position : part.span[0]], part.text
        position = part.span[1]
    success, confidence = True, 1.0
    for verdicts in zip(*(part.verdicts for part in parts), strict=True):
        # An aim stands or falls with its worst edit, or else rests on the part that best meets it.
        chosen = [verdict for verdict in verdicts if verdict.chosen]
        success &= all(verdict.success for verdict in chosen)
        confidence = min(confidence, *(verdict.confidence for verdict in chosen or [max(verdicts)]))
    return Rewrite(text[start:end], "".join(pieces) + text[position:end], success, confidence, sentences)
