"""The user's unpaired sentences, and the order in which a teacher is asked for them."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.rules import MAX_PASSAGE_WORDS, guess_language, rules_for
from emb2emb_fast.text.typed import typed
from emb2emb_fast.text.words import split_words
from emb2emb_fast.training.examples import Examples
from emb2emb_fast.training.teacher.protocols import Judge

_BATCH = 32
_POOL = 8  # batches whose sentences are sorted together by length


class Sentence(NamedTuple):
    text: str
    style: str


class Batch(NamedTuple):
    sentences: list[Sentence]
    target: str


class Sentences:
    def __init__(self, examples: Examples, seed: int) -> None:
        if examples.aspects is None or len(examples.aspects.all) != 1:
            raise InputError("a teacher takes one label column, whose values are the styles")
        (aspect,) = examples.aspects.all
        self._labels = examples.labels[:, 0].numpy()
        if aspect.graded and ((self._labels > 0) & (self._labels < 1)).any():
            raise InputError(f"{aspect.name!r} is a scale of numbers, and a teacher needs styles; put names in it")
        self.styles = examples.aspects.styles
        self.digest = examples.digest
        language = examples.language or guess_language(examples.words)
        self.rules = rules_for(language, examples.words, MAX_PASSAGE_WORDS)
        self._texts, self._known, self._seed = examples.texts, Frequencies(examples.words), seed

    def sample(self, count: int) -> dict[str, list[str]]:
        """Up to so many of each style."""
        rows = {style: self._shuffled([number])[:count] for number, style in enumerate(self.styles)}
        return {style: [self._texts[row] for row in own] for style, own in rows.items()}

    def batches(self, judge: Judge) -> Iterator[Batch]:
        """Each sentence that the judge finds in its own style, toward each other style. The targets take turns.

        The order depends on the seed alone, so a resumed run can skip the batches that it has had.
        """
        turns = zip_longest(*(self._toward(target, judge) for target in range(len(self.styles))))
        return filter(None, chain.from_iterable(turns))

    def _toward(self, target: int, judge: Judge) -> Iterator[Batch]:
        shuffler = np.random.default_rng(target)
        sources = self._sources([style for style in range(len(self.styles)) if style != target], judge)
        while pool := sorted(islice(sources, _POOL * _BATCH), key=lambda sentence: len(sentence.text)):
            for start in shuffler.permutation(range(0, len(pool), _BATCH)):
                yield Batch(pool[start : start + _BATCH], self.styles[target])

    def _sources(self, styles: list[int], judge: Judge) -> Iterator[Sentence]:
        rows = self._shuffled(styles)
        seen: set[str] = set()
        for start in range(0, len(rows), _BATCH):
            found = {self._typed(row): self.styles[int(self._labels[row])] for row in rows[start : start + _BATCH]}
            fresh = [Sentence(text, style) for text, style in found.items() if text not in seen]
            seen.update(found)
            faults = judge([sentence.text for sentence in fresh], [sentence.style for sentence in fresh])
            yield from (sentence for sentence, fault in zip(fresh, faults, strict=True) if fault is None)

    def _shuffled(self, styles: list[int]) -> np.ndarray:
        shuffler = np.random.default_rng([abs(self._seed), *styles])
        return shuffler.permutation(np.flatnonzero(np.isin(self._labels, styles)))

    def _typed(self, row: int) -> str:
        """As the denoiser will read it, and on one line."""
        text = self._texts[row]
        return typed(text, split_words(text), self.rules, self._known).text
