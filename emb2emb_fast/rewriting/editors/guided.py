"""Guided decoding: a beam search that follows the source, and leaves it only where the moved vector insists.

A vector of a long sentence loses its names and rare words, so free decoding garbles them. Here the decoder
copies the source's next token, skips ahead to a later word, or writes a common word. A copied token costs
only what it has become less likely than under the source's own vector, so an unchanged text costs nothing.

Shapes: B passages of T tokens, with their end marks; N hypotheses in all.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.autoencoders.decoding import look_every
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import Stored
from emb2emb_fast.models.pairs import PairModel
from emb2emb_fast.ops import gpu
from emb2emb_fast.ops.reference.search import State, search
from emb2emb_fast.rewriting.parts import Few, Many, Positive, Share, StoredSettings, Weight, candidate, required
from emb2emb_fast.rewriting.protocols import Candidate, Options
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.tokenizer import END, PAD, START

_ROWS = 64  # their logits are held at once


class GuidedSettings(Stored, frozen=True):
    multiplier: Positive = 1.0  # of the mapping's step, at strength 1
    edit_cost: Weight = 1.0  # in nats, to open a skip or to write a word
    beam: Many = 6
    new_words: Few = 4  # tried at each step
    spare_steps: Few = 12  # how much longer than its source a text may grow
    skip_share: Share = 0.25  # of the edit cost, for each word skipped


class _Place(NamedTuple):
    """One token of a source."""

    token: int
    opens_word: bool  # the end mark does too
    is_protected: bool  # of the word that it opens
    is_sealed: bool  # of the gap before that word
    word: int  # that word's number in the passage


class Guided:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, PairModel, "a model trained on pairs")
        self._decoder = model.token_autoencoder
        self._settings = msgspec.convert(settings, GuidedSettings)

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> list[Iterator[Candidate]]:
        order = sorted(range(len(passages)), key=lambda number: len(passages[number].words))
        found: dict[int, Iterator[Candidate]] = {}
        for at in range(0, len(order), _ROWS):
            rows = order[at : at + _ROWS]
            found.update(zip(rows, self._search([passages[row] for row in rows], options), strict=True))
        return [found[number] for number in range(len(passages))]

    def _search(self, passages: Sequence[Passage], options: Options) -> list[Iterator[Candidate]]:
        model, settings = self._model, self._settings
        places = [self._places(passage) for passage in passages]
        width = max(map(len, places))
        padding = _Place(PAD, False, False, False, 0)
        table = torch.tensor([[*own, *[padding] * (width - len(own))] for own in places], device=model.device)

        z = self._decoder.encode_tokens(table[..., 0])
        writable = tuple(token for word, token in model.vocabulary.writable.items() if word not in options.banned)
        edit_cost = settings.edit_cost / options.strength
        space = _Following(self._decoder, table, z, gpu.constant(writable, torch.int64, z), edit_cost, settings)
        moved = model.move(z, options.strength * settings.multiplier)

        # Several paths may spell one text, so more are kept than are asked for.
        results = 1 if options.wanted == 1 else 3 * options.wanted
        beam, steps = max(options.beam, settings.beam), width + settings.spare_steps - 1
        found = search(space, space.begin(moved), steps, beam, results, period=look_every(z))
        paths, lengths, scores = (part.tolist() for part in found)

        def candidates(row: int) -> Iterator[Candidate]:
            for path, length, score in zip(paths[row], lengths[row], scores[row], strict=True):
                if length and math.isfinite(score):
                    yield candidate(model, passages[row], self._draft(path[:length], places[row], width), score)

        return [candidates(row) for row in range(len(passages))]

    def _places(self, passage: Passage) -> list[_Place]:
        places = []
        for at, word in enumerate(passage.words):
            if word.form:
                first, *rest = self._model.vocabulary.pieces(word.form)
                places.append(_Place(first, True, passage.protected[at], passage.sealed[at], at))
                places += [_Place(token, False, False, False, at) for token in rest]
        return [*places, _Place(END, True, False, False, len(passage.words))]

    def _draft(self, path: Sequence[int], places: Sequence[_Place], width: int) -> list[int | str]:
        draft: list[int | str] = []
        for step in path:
            if step >= width:
                draft.append(self._model.vocabulary.token_words[step - width])
            elif places[step].opens_word:
                draft.append(places[step].word)
        return draft


class _Following:
    """The space of the search. Action a < T copies the source's token a; the others each write a new word.

    A path records a for a copy, and T plus the token for a new word. A hypothesis holds its passage's row, its last
    token, the place that it would copy next, whether it has just written a word, and then the decoder's state.
    """

    def __init__(
        self,
        decoder: TokenAutoencoder,
        table: Tensor,
        z: Tensor,
        writable: Tensor,
        edit_cost: float,
        settings: GuidedSettings,
    ) -> None:
        """`table` [B, T, 5] holds each `_Place`, and `z` the sources' own vectors."""
        self._decoder = decoder
        self._writable = writable
        self._edit_cost = edit_cost
        self._settings = settings
        self._tokens, opens_word, is_protected, is_sealed, _ = table.unbind(2)
        self._opens_word = opens_word.bool()
        self._is_sealed = is_sealed.bool()
        self._words_so_far = opens_word.cumsum(1)
        self._protected_before = is_protected.cumsum(1) - is_protected
        self._width = table.shape[1]

        own = F.linear(decoder.features(z, self._tokens), *decoder.output_layer()).log_softmax(2)
        self._usual = own.gather(2, self._tokens[..., None])[..., 0]  # [B, T]

    def begin(self, moved: Tensor) -> State:
        rows = torch.arange(len(moved), device=moved.device)
        previous, pointer = torch.full_like(rows, START), torch.zeros_like(rows)
        return rows, previous, pointer, pointer.bool(), *self._decoder.begin(moved)

    def expand(self, state: State, scores: Tensor) -> tuple[Tensor, Tensor, State]:
        rows, previous, pointer, wrote = state[:4]
        features, inner = self._decoder.step(state[4:], previous)
        chances = F.linear(features, *self._decoder.output_layer()).log_softmax(1)

        copying = scores[:, None] + self._copying(chances, rows, pointer, wrote)
        is_end = self._tokens[rows] == END
        closed = copying.masked_fill(~is_end, -torch.inf).amax(1)
        writing, words = self._writing(chances, rows, pointer)
        extended = torch.cat([copying.masked_fill(is_end, -torch.inf), scores[:, None] + writing], 1)
        return closed, extended, (rows, pointer, words, *inner)

    def advance(self, state: State, actions: Tensor) -> tuple[Tensor, State]:
        rows, pointer, words = state[:3]
        wrote = actions >= self._width
        offered = torch.cat([self._tokens[rows], words], 1)
        token = offered.gather(1, actions[:, None])[:, 0]
        pointer = pointer.where(wrote, actions + 1).clamp(max=self._width - 1)
        return (self._width + token).where(wrote, actions), (rows, token, pointer, wrote, *state[3:])

    def _copying(self, chances: Tensor, rows: Tensor, pointer: Tensor, wrote: Tensor) -> Tensor:
        """[N, T]: what copying each token adds to a score; -inf where it is out of reach."""
        tokens = self._tokens[rows]
        ahead = torch.arange(self._width, device=rows.device) - pointer[:, None]
        skipped = self._words_so_far[rows] - self._words_so_far[rows, pointer][:, None]
        # A skip after a new word completes a replacement, which has been paid for.
        edits = self._settings.skip_share * skipped + ~wrote[:, None]
        change = (chances.gather(1, tokens) - self._usual[rows]).clamp(max=0)
        change = change - (self._edit_cost * edits).masked_fill(ahead <= 0, 0)

        between_words = self._opens_word[rows] & self._opens_word[rows, pointer][:, None]
        loses_nothing = self._protected_before[rows] == self._protected_before[rows, pointer][:, None]
        allowed = (ahead == 0) | ((ahead > 0) & between_words & loses_nothing)
        return change.masked_fill(~allowed | (tokens == PAD), -torch.inf)

    def _writing(self, chances: Tensor, rows: Tensor, pointer: Tensor) -> tuple[Tensor, Tensor]:
        """What each of the likeliest new words adds to a score, and their tokens: both [N, new words]."""
        change, picks = chances[:, self._writable].topk(min(self._settings.new_words, len(self._writable)))
        words = self._writable[picks]
        is_open = self._opens_word[rows, pointer] & ~self._is_sealed[rows, pointer]
        allowed = is_open[:, None] & (words != self._tokens[rows, pointer][:, None])
        return (change - self._edit_cost).masked_fill(~allowed, -torch.inf), words
