from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, decoder_logits, decoder_step
from emb2emb_fast.ops.reference.search import Hypotheses, State, search


class Blanks(NamedTuple):
    """Where each row writes: after its prefix and before its closer, using only `choices`."""

    prefixes: Tensor  # [B, P]
    prefix_lengths: Tensor  # [B]
    closers: Tensor  # [B]
    choices: Tensor  # distinct token ids


def beam_search(
    weights: DecoderWeights,
    state: DecoderState,
    blanks: Blanks,
    start: int,
    max_tokens: int,
    beam: int,
    results: int,
    floor: float,
) -> Hypotheses:
    """Keep `beam` hypotheses of each length, and return the `results` that score best once closed.

    A score is the log probability of the written tokens and the closer, under the softmax over the
    choices and the closer. Scores of `floor` or less are dropped.
    """
    previous = torch.full_like(blanks.closers, start)
    for position, token in enumerate(blanks.prefixes.unbind(1)):
        state, previous = read_token(weights, state, previous, token, position < blanks.prefix_lengths)
    rows = torch.arange(len(previous), device=previous.device)
    space = _InBlanks(weights, state, blanks, floor)
    return search(space, (previous, rows, state.hidden, state.memory), max_tokens, beam, results, floor)


class _InBlanks(NamedTuple):
    """A hypothesis holds its last token, the number of its row, and the LSTM's hidden state and memory."""

    weights: DecoderWeights
    first: DecoderState  # for its terms, which never change
    blanks: Blanks
    floor: float

    def expand(self, state: State, scores: Tensor) -> tuple[Tensor, Tensor, State]:
        previous, rows, hidden, memory = state
        after = decoder_step(self.weights, self.first.select(rows)._replace(hidden=hidden, memory=memory), previous)
        logits = decoder_logits(self.weights, after)
        closers, choices = self.blanks.closers[rows], self.blanks.choices
        closed, extended = score_endings(logits[:, None], scores[:, None], closers, choices, self.floor)
        return closed[:, 0], extended, (rows, after.hidden, after.memory)

    def advance(self, state: State, actions: Tensor) -> tuple[Tensor, State]:
        tokens = self.blanks.choices[actions]
        return tokens, (tokens, *state)


def read_token(
    weights: DecoderWeights, state: DecoderState, previous: Tensor, token: Tensor, reading: Tensor
) -> tuple[DecoderState, Tensor]:
    """The rows that are still `reading` take in `previous`, and `token` takes its place."""
    ahead = decoder_step(weights, state, previous)
    hidden = ahead.hidden.where(reading[:, None], state.hidden)
    memory = ahead.memory.where(reading[:, None], state.memory)
    return state._replace(hidden=hidden, memory=memory), token.where(reading, previous)


def score_endings(
    logits: Tensor, scores: Tensor, closers: Tensor, choices: Tensor, floor: float
) -> tuple[Tensor, Tensor]:
    """From logits [B, K, V], each hypothesis's score once closed [B, K], and once extended by each choice [B, K C]."""
    closing = logits.gather(2, closers[:, None, None].expand(-1, logits.shape[1], 1))[..., 0]
    writing = logits.index_select(2, choices)
    total = writing.logsumexp(2)
    closer_is_choice = (closers[:, None] == choices).any(1, keepdim=True)
    base = scores - total.where(closer_is_choice, total.logaddexp(closing))
    closed = base + closing
    return closed.masked_fill(~(closed > floor), -torch.inf), (base[..., None] + writing).flatten(1)
