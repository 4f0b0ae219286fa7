"""For a model that cannot fill blanks: the weakest move whose text convinces the text classifier, or else the best.

A move that convinces also spoils words that had no need to change. It is then steered by what it decodes to: toward
the source by what the text has lost, and further along the move whenever the text stops convincing.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Annotated, NamedTuple

import msgspec
import torch
from torch import Tensor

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
_PULL = 0.25  # of the way from a text's vector to its source's
_PUSH = 0.3  # of the move that first convinced


class ClimbSettings(MoveSettings, frozen=True):
    rounds: Annotated[int, msgspec.Meta(ge=0, le=64)] = 0  # of steering; each encodes and decodes once


class _Try(NamedTuple):
    logit: float
    words: list[str]


class Climb:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        """With no settings of its own, it climbs by the model's `offset`."""
        self._model = required(model, StyleModel, "a model of styles")
        if not settings and "offset" in model.config.methods:
            settings = model.config.methods["offset"].settings
        self._settings = msgspec.convert(settings, ClimbSettings)
        self._plain = LatentMove(model, {name: value for name, value in settings.items() if name != "rounds"})

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> Sequence[Iterable[Candidate]]:
        found = [*map(self._ranked, passages, self._climb(passages, targets, options))]
        if options.wanted == 1:
            return found
        # A passage that convinced on a low rung has few tries to offer.
        return [*map(chain, found, self._plain.propose(passages, targets, options))]

    def _climb(self, passages: Sequence[Passage], targets: Sequence[Target], options: Options) -> list[list[_Try]]:
        z = self._model.encode([passage.prose for passage in passages])
        moved = z.clone()
        tries: list[list[_Try]] = [[] for _ in passages]
        rows = list(range(len(passages)))
        for rung in _RUNGS:
            moved[rows] = move(self._model, z[rows], self._settings, targets, rung * options.strength)
            latest = self._try(moved[rows], [passages[row] for row in rows], targets, options)
            for row, found in zip(rows, latest, strict=True):
                tries[row].append(found)
            rows = [row for row in rows if not _convinces(tries[row][-1], options)]
            if not rows:
                break

        if rows := [row for row, own in enumerate(tries) if _convinces(own[-1], options)]:
            first = [tries[row][-1] for row in rows]
            closest = self._steer(z[rows], moved[rows], first, [passages[row] for row in rows], targets, options)
            for row, found in zip(rows, closest, strict=True):
                tries[row][-1] = found
        return tries

    def _steer(
        self,
        z: Tensor,
        moved: Tensor,
        first: Sequence[_Try],
        passages: Sequence[Passage],
        targets: Sequence[Target],
        options: Options,
    ) -> list[_Try]:
        """For each source z [B, d], the convincing text that keeps most of it. `moved` decodes to `first`."""
        push, latest = _PUSH * (moved - z), first
        convincing = [[found] for found in first]
        for _ in range(self._settings.rounds):
            step = push.clone()
            if rows := [row for row, found in enumerate(latest) if _convinces(found, options)]:
                step[rows] = _PULL * (z[rows] - self._model.encode([" ".join(latest[row].words) for row in rows]))
            moved = moved + step
            latest = self._try(moved, passages, targets, options)
            for own, found in zip(convincing, latest, strict=True):
                own += [found] if _convinces(found, options) else []
        return [_closest(own, passage) for own, passage in zip(convincing, passages, strict=True)]

    def _try(self, z: Tensor, passages: Sequence[Passage], targets: Sequence[Target], options: Options) -> list[_Try]:
        decoded = self._model.decode(z, options.beam, options.banned)
        odds = self._model.odds_of_decoded(decoded, [len(passage.forms) for passage in passages])
        return [*map(_Try, torch.stack([target.logit(odds) for target in targets]).amin(0).tolist(), decoded)]

    def _ranked(self, passage: Passage, tries: Sequence[_Try]) -> Iterator[Candidate]:
        for logit, words in sorted((one for one in tries if math.isfinite(one.logit)), key=lambda one: -one.logit):
            yield decoded_candidate(self._model, passage, words, logit)
        yield Candidate((), -math.inf)


def _convinces(found: _Try, options: Options) -> bool:
    return found.logit >= _ENOUGH * options.strength


def _closest(tries: Sequence[_Try], passage: Passage) -> _Try:
    """By the share of pairs of neighbouring words that a text and its source have in common."""
    source = _word_pairs(passage.forms)

    def closeness(found: _Try) -> float:
        own = _word_pairs(found.words)
        return (own & source).total() / (own | source).total()

    return max(tries, key=closeness)


def _word_pairs(words: Sequence[str]) -> Counter[tuple[str, str]]:
    return Counter(pairwise(["", *map(str.lower, words), ""]))
