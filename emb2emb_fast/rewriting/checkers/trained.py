"""The checker of a model on a pretrained denoiser: a network that has learned what a reader says of a rewrite."""

from collections.abc import Sequence

import msgspec

from emb2emb_fast.autoencoders.denoiser.module import MAX_TOKENS, Tokens
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import GRAMMAR, MEANING, STYLE, Stored
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.rewriting.checkers.clauses import CLAUSE_LEFT, UNCHANGED
from emb2emb_fast.rewriting.parts import Share, StoredSettings, required, style_of
from emb2emb_fast.rewriting.protocols import Reading, Stance, Verdict
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.passages import Passage

BROKEN = "the grammar is broken"
MEANING_CHANGED = "the meaning changed"
NO_STYLE = "the text shows no style"
UNSURE = "the text was left alone, but may need an edit"
TOO_LONG = "a sentence has more tokens than the model reads"

_REASONS = {STYLE: CLAUSE_LEFT, GRAMMAR: BROKEN, MEANING: MEANING_CHANGED}
_BATCH = 128


class TrainedSettings(Stored, frozen=True):
    least_need: Share = 0.5  # a passage is edited if it is at least this likely to need it
    least_quality: Share = 0.7


class TrainedChecker:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, DenoisingModel, "a model on a pretrained denoiser")
        self._settings = msgspec.convert(settings, TrainedSettings)

    def read(self, passages: Sequence[Passage], targets: Sequence[Target]) -> list[list[Reading]]:
        """With no targets, as for pairs, each passage has one reading."""
        model = self._model
        rows = model.tokens_of([passage.text for passage in passages])
        needs = [own for at in range(0, len(rows), _BATCH) for own in model.read(rows[at : at + _BATCH]).needs()]
        style = style_of(targets)
        return [[self._reading(row, own, style)] for row, own in zip(rows, needs, strict=True)]

    def check(self, passages: Sequence[Passage], rewrites: Sequence[str], targets: Sequence[Target]) -> list[Verdict]:
        sources = self._model.tokens_of([passage.text for passage in passages])
        pairs = list(zip(sources, self._model.tokens_of(rewrites), strict=True))
        batches = (pairs[at : at + _BATCH] for at in range(0, len(pairs), _BATCH))
        return [verdict for batch in batches for verdict in self._verdicts(batch, style_of(targets))]

    def _reading(self, row: Tokens, needs: Sequence[float], style: int) -> Reading:
        """`needs` holds the probability, for each style, that the passage takes an edit to reach it."""
        least, is_right = self._settings.least_need, 1 - needs[style]
        if len(row) > MAX_TOKENS:
            return Reading(Stance.NEUTRAL, 0.0, TOO_LONG, TOO_LONG, quality=0.0)
        if needs[style] >= least:
            return Reading(Stance.OPPOSES, _confidence(needs, style), quality=is_right)
        if len(needs) == 1 or max(needs) >= least:
            doubt = None if is_right >= self._settings.least_quality else UNSURE
            return Reading(Stance.MEETS, _confidence(needs, style), doubt, quality=is_right)
        return Reading(Stance.NEUTRAL, _confidence(needs, style), NO_STYLE, quality=is_right)

    def _verdicts(self, pairs: Sequence[tuple[Tokens, Tokens]], style: int) -> list[Verdict]:
        read, logits = self._model.judge(pairs, [style] * len(pairs))
        qualities = self._model.checker.quality_logit(logits).sigmoid().tolist()
        faults = (STYLE + logits[:, STYLE:].argmax(1)).tolist()
        verdicts = []
        for (source, rewrite), needs, quality, fault in zip(pairs, read.needs()[1::2], qualities, faults, strict=True):
            confidence = _confidence(needs, style)
            if max(len(source), len(rewrite)) > MAX_TOKENS:
                verdicts.append(Verdict(0.0, TOO_LONG, quality=0.0))
            elif source == rewrite:
                verdicts.append(Verdict(confidence, UNCHANGED, quality=0.0))
            else:
                reason = None if quality >= self._settings.least_quality else _REASONS[fault]
                verdicts.append(Verdict(confidence, reason, quality=quality))
        return verdicts


def _confidence(needs: Sequence[float], style: int) -> float:
    """A text has a style if it needs no edit to reach that one, and needs one to reach another."""
    others = [need for other, need in enumerate(needs) if other != style]
    return (1 - needs[style]) * max(others, default=1.0)
