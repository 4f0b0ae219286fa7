"""Pairs as the denoiser reads them, and the half-done and faulty rewrites that are made of them."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.autoencoders.denoiser.module import Tokens
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.training.faults import Spoiler
from emb2emb_fast.training.pairs import Pair

# Quotes and apostrophes stay on their words, or their spacing would give a made-up fault away.
_WORD = re.compile(r"[.,;:!?]+(?=\s|$)|\S+?(?=[.,;:!?]*(?:\s|$))")
_POOL = 50  # batches whose rows are sorted together by length


class Lesson(NamedTuple):
    source: Tokens
    target: Tokens
    style: int


class Lessons:
    def __init__(self, model: DenoisingModel, pairs: Sequence[Pair], seed: int) -> None:
        self._model = model
        self._seed = seed
        sources = model.tokens_of([pair.source for pair in pairs])
        targets = model.tokens_of([pair.target for pair in pairs])
        self.all = [*map(Lesson, sources, targets, (pair.style for pair in pairs))]
        self.edits = [lesson for lesson in self.all if lesson.source != lesson.target]
        self._others = [self._words(lesson.target) for lesson in self.edits[:: len(self.edits) // 4096 + 1]]

    def half_done(self, lesson: Lesson) -> Tokens | None:
        words = self._spoiler(lesson, 0).half_done(self._words(lesson.source), self._words(lesson.target))
        return self._tokens(words) if words else None

    def spoiled(self, lesson: Lesson, variant: int) -> tuple[Tokens, int] | None:
        """A faulty rewrite and its verdict. Each `variant` is always the same, so that its latent is remembered."""
        found = self._spoiler(lesson, variant).spoil(self._words(lesson.source), self._words(lesson.target))
        return (self._tokens(found[0]), found[1]) if found else None

    def _spoiler(self, lesson: Lesson, variant: int) -> Spoiler:
        return Spoiler(self._model.vocabulary.words, self._others, random.Random(f"{self._seed} {variant} {lesson}"))

    def _words(self, tokens: Tokens) -> list[str]:
        return _WORD.findall(self._model.autoencoder.text(tokens)) or ["."]

    def _tokens(self, words: Sequence[str]) -> Tokens:
        return self._model.tokens_of([" ".join(words)])[0]


def written_tokens(lessons: Sequence[Lesson]) -> Counter[int]:
    """In how many lessons the target has a token that the source has not."""
    return Counter(token for lesson in lessons for token in sorted(set(lesson.target) - set(lesson.source)))


def batches_by_length(lengths: Tensor, size: int) -> list[Tensor]:
    """One epoch's row numbers, in batches of like length."""
    pools = torch.randperm(len(lengths)).split(_POOL * size)
    batches = [batch for pool in pools for batch in pool[lengths[pool].argsort()].split(size)]
    return [batches[at] for at in torch.randperm(len(batches))]
