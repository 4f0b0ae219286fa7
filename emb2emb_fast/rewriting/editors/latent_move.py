"""The papers' way: encode, move the vector, and decode it freely."""

from collections.abc import Iterator, Sequence
from functools import cache

import msgspec

from emb2emb_fast.models.base import Model
from emb2emb_fast.rewriting.editors.moves import MoveSettings, check_move, move
from emb2emb_fast.rewriting.parts import StoredSettings, candidate
from emb2emb_fast.rewriting.protocols import Candidate, Options
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.drafts import aligned
from emb2emb_fast.text.passages import Passage

# The step that was asked for, and then its neighbours, which give the alternatives.
_STEPS = (1.0, 1.15, 0.85, 1.3, 0.7, 1.5, 0.6, 1.75, 0.5, 2.0, 0.4, 2.5, 0.3, 3.0, 4.0)


class LatentMove:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = model
        self._settings = msgspec.convert(settings, MoveSettings)
        check_move(model, self._settings.move)

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> list[Iterator[Candidate]]:
        model = self._model
        z = model.encode([passage.prose for passage in passages])

        @cache
        def decoded(step: float) -> list[list[str]]:
            moved = move(model, z, self._settings, targets, step * options.strength)
            return model.decode(moved, options.beam, options.banned)

        def candidates(row: int) -> Iterator[Candidate]:
            for step in _STEPS:
                yield decoded_candidate(model, passages[row], decoded(step)[row], -abs(step - 1))

        return [candidates(row) for row in range(len(passages))]


def decoded_candidate(model: Model, passage: Passage, words: Sequence[str], score: float) -> Candidate:
    """A decoder that fell silent changes nothing."""
    words = model.vocabulary.restore_words(passage.forms, words)
    return candidate(model, passage, aligned(passage, words), score) if words else Candidate((), score)
