"""For a model that cannot fill blanks: the weakest move whose text convinces the text classifier, or else the best."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import msgspec
import torch

from emb2emb_fast.models.base import Model
from emb2emb_fast.models.styles import StyleModel
from emb2emb_fast.rewriting.editors.latent_move import LatentMove, decoded_candidate
from emb2emb_fast.rewriting.editors.moves import MoveSettings, move
from emb2emb_fast.rewriting.parts import StoredSettings, required
from emb2emb_fast.rewriting.protocols import Candidate, Options
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.passages import Passage

_RUNGS = (0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0, 3.0)
_ENOUGH = 3.0  # log-odds, at strength 1

_Try = tuple[float, list[str]]  # its log-odds, and its words


class Climb:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        """With no settings of its own, it climbs by the model's `offset`."""
        self._model = required(model, StyleModel, "a model of styles")
        if not settings and "offset" in model.config.methods:
            settings = model.config.methods["offset"].settings
        self._settings = msgspec.convert(settings, MoveSettings)
        self._plain = LatentMove(model, settings)

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> Sequence[Iterable[Candidate]]:
        found = [*map(self._ranked, passages, self._climb(passages, targets, options))]
        if options.wanted == 1:
            return found
        # A passage that convinced on a low rung has few tries to offer.
        return [*map(chain, found, self._plain.propose(passages, targets, options))]

    def _climb(self, passages: Sequence[Passage], targets: Sequence[Target], options: Options) -> list[list[_Try]]:
        model = self._model
        z = model.encode([passage.prose for passage in passages])
        tries: list[list[_Try]] = [[] for _ in passages]
        rows = list(range(len(passages)))
        for rung in _RUNGS:
            moved = move(model, z[rows], self._settings, targets, rung * options.strength)
            decoded = model.decode(moved, options.beam, options.banned)
            odds = model.odds_of_decoded(decoded, [len(passages[row].forms) for row in rows])
            logits = torch.stack([target.logit(odds) for target in targets]).amin(0).tolist()
            for row, logit, words in zip(rows, logits, decoded, strict=True):
                if math.isfinite(logit):
                    tries[row].append((logit, words))
            rows = [row for row, logit in zip(rows, logits, strict=True) if logit < _ENOUGH * options.strength]
            if not rows:
                break
        return tries

    def _ranked(self, passage: Passage, tries: Sequence[_Try]) -> Iterator[Candidate]:
        for logit, words in sorted(tries, key=lambda one: -one[0]):
            yield decoded_candidate(self._model, passage, words, logit)
        yield Candidate((), -math.inf)
