"""The checker of a model that pairs have taught: a trained rater says what a reader would.

The clause checker's rules still choose the passages to edit, and judge a target between two styles.
"""

from collections.abc import Sequence

import msgspec
from torch.nn import functional as F

from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import GRAMMAR, MEANING, OK, STYLE, Stored
from emb2emb_fast.models.measures import drop_logits, measure
from emb2emb_fast.models.scripts import WordTable
from emb2emb_fast.models.styles import TransducerModel
from emb2emb_fast.rewriting.checkers.clauses import CLAUSE_LEFT, UNCHANGED, ClauseChecker, ClauseSettings
from emb2emb_fast.rewriting.parts import Share, StoredSettings, required, stored
from emb2emb_fast.rewriting.protocols import Reading, Stance, Verdict
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.passages import Passage, Reader

REASONS = {STYLE: CLAUSE_LEFT, GRAMMAR: "the grammar is broken", MEANING: "content was lost or invented"}

_AT_ONCE = 256


class RatedSettings(Stored, frozen=True):
    least_quality: Share = 0.5
    sure_to_go: Share = 0.8  # a passage needs an edit if the transducer is this sure that a word must go
    knows_readers: bool = True  # without readings, its probability is no `quality`
    clauses: ClauseSettings = ClauseSettings()


class RatedChecker:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, TransducerModel, "a model of styles that pairs have taught")
        self._settings = msgspec.convert(settings, RatedSettings)
        self._rules = ClauseChecker(model, stored(self._settings.clauses))
        self._reader = Reader(model.config.text, model.vocabulary.words)

    def read(self, passages: Sequence[Passage], targets: Sequence[Target]) -> list[list[Reading]]:
        """The quality of a passage that stays is the probability that the pairs would drop none of its words."""
        readings = self._rules.read(passages, targets)
        staying = [at for at, (reading,) in enumerate(readings) if reading.stance is not Stance.OPPOSES]
        if targets[0].is_graded or not staying:
            return readings
        forms = [passages[at].forms for at in staying]
        table = WordTable(self._model, forms)
        logits = drop_logits(self._model, table, table.read(forms, targets[0].style))
        surest, untouched = logits.amax(1).sigmoid().tolist(), F.logsigmoid(-logits).sum(1).exp().tolist()
        for at, must_go, quality in zip(staying, surest, untouched, strict=True):
            stance, confidence, doubt, fault = readings[at][0]
            if must_go > self._settings.sure_to_go and passages[at].is_sentence:
                stance = Stance.OPPOSES
            readings[at] = [Reading(stance, confidence, doubt, fault, self._quality(quality))]
        return readings

    def check(self, passages: Sequence[Passage], rewrites: Sequence[str], targets: Sequence[Target]) -> list[Verdict]:
        if targets[0].is_graded:
            return self._rules.check(passages, rewrites, targets)
        sources = [self._reader.forms(passage.text) for passage in passages]  # read as the rewrites are
        texts = [*map(self._reader.forms, rewrites)]
        order = sorted(range(len(texts)), key=lambda row: len(sources[row]))
        verdicts: dict[int, Verdict] = {}
        for start in range(0, len(order), _AT_ONCE):
            rows = order[start : start + _AT_ONCE]
            old, new = [sources[row] for row in rows], [texts[row] for row in rows]
            measures, logits = measure(self._model, old, new, targets[0].style)
            chances = self._model.rater(measures).softmax(1).tolist()
            verdicts.update(zip(rows, map(self._verdict, old, new, chances, logits.sigmoid().tolist()), strict=True))
        return [verdicts[row] for row in range(len(texts))]

    def _verdict(self, source: list[str], text: list[str], chances: list[float], confidence: float) -> Verdict:
        if text == source:
            return Verdict(confidence, UNCHANGED, quality=self._quality(0.0))
        is_accepted = chances[OK] >= self._settings.least_quality
        reason = None if is_accepted else REASONS[max(REASONS, key=chances.__getitem__)]
        return Verdict(confidence, reason, quality=self._quality(chances[OK]))

    def _quality(self, probability: float) -> float | None:
        return probability if self._settings.knows_readers else None
