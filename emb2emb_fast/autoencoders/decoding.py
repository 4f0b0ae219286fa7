"""Greedy decoding and beam search in PyTorch, for any decoder that can take one step at a time."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops import gpu
from emb2emb_fast.ops.portable.greedy_decode import STEPS
from emb2emb_fast.ops.reference.search import State, search, select

_NEVER = -1e4  # a logit that no token recovers from


class Stepper(Protocol):
    def begin(self, z: Tensor) -> State: ...

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """Read one token a row. Returns what the output layer sees, and the new state."""

    def output_layer(self) -> tuple[Tensor, Tensor]:
        """Its weight [V, E] and bias [V]."""


def look_every(near: Tensor) -> int:
    """The steps between looks for finished rows. A look waits for a GPU, so there they step along a while."""
    return 1 if near.is_cpu else STEPS


def without(bias: Tensor, banned: Sequence[int]) -> Tensor:
    """An output layer's bias, under which the `banned` tokens are never written."""
    return bias.index_fill(0, gpu.constant(tuple(banned), torch.int64, bias), _NEVER) if banned else bias


def decode(
    decoder: Stepper, z: Tensor, start: int, end: int, max_tokens: int, beam: int, banned: Sequence[int] = ()
) -> tuple[Tensor, Tensor]:
    """Each row's tokens [B, max_tokens] before `end`, and how many there are."""
    if not len(z):
        return z.new_zeros(0, max_tokens, dtype=torch.int64), z.new_zeros(0, dtype=torch.int64)
    weight, bias = decoder.output_layer()
    space = _FreeText(decoder, weight, without(bias, banned), end)
    previous = torch.full((len(z),), start, device=z.device)
    if beam == 1:
        return _greedy(space, previous, decoder.begin(z), max_tokens)
    found = search(space, (previous, *decoder.begin(z)), max_tokens, beam, period=look_every(z))
    return found.tokens[:, 0], found.lengths[:, 0]


class _FreeText(NamedTuple):
    """Any token may follow. A hypothesis holds its last token, and then the decoder's state."""

    decoder: Stepper
    weight: Tensor
    bias: Tensor
    end: int

    def step(self, state: State, previous: Tensor) -> tuple[Tensor, State]:
        features, state = self.decoder.step(state, previous)
        return F.linear(features, self.weight, self.bias), state

    def expand(self, state: State, scores: Tensor) -> tuple[Tensor, Tensor, State]:
        logits, state = self.step(state[1:], state[0])
        extended = logits.float().log_softmax(1) + scores[:, None]
        extended = extended.nan_to_num(-torch.inf, neginf=-torch.inf)
        closed = extended[:, self.end].clone()
        extended[:, self.end].fill_(-torch.inf)
        return closed, extended, state

    def advance(self, state: State, actions: Tensor) -> tuple[Tensor, State]:
        return actions, (actions, *state)


def _greedy(space: _FreeText, previous: Tensor, state: State, max_tokens: int) -> tuple[Tensor, Tensor]:
    tokens = previous.new_zeros(len(previous), max_tokens)
    lengths = torch.zeros_like(previous)
    rows = torch.arange(len(previous), device=previous.device)
    going = torch.ones_like(rows, dtype=torch.bool)
    period = look_every(previous)
    for position in range(max_tokens):
        logits, state = space.step(state, previous)
        peak, previous = logits.max(1)
        going = going & (previous != space.end) & peak.isfinite()
        tokens[rows, position] = previous * going
        lengths.index_add_(0, rows, going.long())

        if (position + 1) % period == 0 and len(left := going.nonzero()[:, 0]) < len(rows):
            if not len(left):
                break
            rows = rows[left]
            previous = previous[left]
            going = going[left]
            state = select(state, left)
    return tokens, lengths
