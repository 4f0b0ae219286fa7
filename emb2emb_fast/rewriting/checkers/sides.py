"""The checker of a model of pairs whose text classifier has learned to tell their targets from their sources."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import Stored
from emb2emb_fast.models.pairs import PairModel
from emb2emb_fast.rewriting.checkers.clauses import STYLE_MISSED, UNCHANGED
from emb2emb_fast.rewriting.checkers.cosine import CosineChecker, CosineSettings
from emb2emb_fast.rewriting.parts import StoredSettings, required, stored
from emb2emb_fast.rewriting.protocols import Reading, Stance, Verdict
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.passages import Passage, Reader


class SidesSettings(Stored, frozen=True):
    least_logit: Annotated[float, Meta(ge=-1e6, le=1e6)] = 0.0  # log-odds above which a text has the targets' style
    cosine: CosineSettings = CosineSettings()


class SidesChecker:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, PairModel, "a model trained on pairs")
        if self._model.text_classifier is None:
            raise InputError("this model does not suit the checker, which needs a text classifier")
        self._classifier = self._model.text_classifier
        self._settings = msgspec.convert(settings, SidesSettings)
        self._cosine = CosineChecker(model, stored(self._settings.cosine))
        self._reader = Reader(model.config.text, model.vocabulary.words)

    def read(self, passages: Sequence[Passage], targets: Sequence[Target]) -> list[list[Reading]]:
        """A passage that reads as a target already needs no edit."""
        return [[self._reading(logit)] for logit in self._logits([passage.forms for passage in passages])]

    def check(self, passages: Sequence[Passage], rewrites: Sequence[str], targets: Sequence[Target]) -> list[Verdict]:
        texts = [*map(self._reader.forms, rewrites)]
        readings = map(self._reading, self._logits(texts))
        verdicts = []
        for passage, text, reading, near in zip(
            passages, texts, readings, self._cosine.check(passages, rewrites, targets), strict=True
        ):
            reason = near.reason if reading.stance is Stance.MEETS else STYLE_MISSED
            verdicts.append(Verdict(reading.confidence, UNCHANGED if text == passage.forms else reason))
        return verdicts

    def _logits(self, texts: Sequence[Sequence[str]]) -> list[float]:
        return self._classifier(self._model.tokens(texts))[:, 1].tolist()

    def _reading(self, logit: float) -> Reading:
        stance = Stance.MEETS if logit > self._settings.least_logit else Stance.OPPOSES
        return Reading(stance, (1 + math.tanh(logit / 2)) / 2)
