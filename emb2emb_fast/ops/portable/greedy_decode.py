"""Greedy decoding in steps of one shape."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops.portable.blocks import run_blocks
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, decoder_logits, decoder_step

STEPS = 8
MOST_GRAPHED_LOGITS = 1 << 24  # a graph keeps their memory, and with more of them the launches cost little
_FEW_ROWS = 64  # fewer rows would take as long


class Batch(NamedTuple):
    """A `DecoderState`, and what each row has written."""

    hidden: Tensor
    memory: Tensor
    gate_term: Tensor | None
    feature_term: Tensor | None
    previous: Tensor  # [B]
    going: Tensor  # [B]
    tokens: Tensor  # [B, max_tokens + 1]; the last column stays zero
    lengths: Tensor  # [B]


def advance(batch: Batch, weights: DecoderWeights, end: int) -> None:
    """Take STEPS steps in place. A finished row steps along, and writes a zero past its end."""
    state = DecoderState(*batch[:4])
    previous = batch.previous
    max_tokens = batch.tokens.shape[1] - 1
    for _ in range(STEPS):
        state = decoder_step(weights, state, previous)
        peak, previous = decoder_logits(weights, state).max(1)
        batch.going.logical_and_((previous != end) & (peak.abs() < torch.inf))
        batch.tokens.scatter_(1, batch.lengths[:, None], (previous * batch.going)[:, None])
        batch.lengths.add_(batch.going)
        batch.going.logical_and_(batch.lengths < max_tokens)
    batch.hidden.copy_(state.hidden)
    batch.memory.copy_(state.memory)
    batch.previous.copy_(previous)


def greedy_decode(
    weights: DecoderWeights,
    state: DecoderState,
    start: int,
    end: int,
    max_tokens: int,
    take_steps: Callable[[Batch, DecoderWeights, int], None] = advance,
    most_graphed_rows: int = 0,
    drops_rows: bool = True,
) -> tuple[Tensor, Tensor]:
    """As the reference, for float32 tensors. `take_steps` does what `advance` does.

    If it skips finished rows by itself, `drops_rows` gains nothing.
    """
    lengths = state.hidden.new_zeros(len(state.hidden), dtype=torch.int64)
    tokens = lengths.new_zeros(len(lengths), max_tokens + 1)
    going = torch.ones_like(lengths, dtype=torch.bool)
    tokens, lengths = run_blocks(
        take_steps,
        Batch(*state, torch.full_like(lengths, start), going, tokens, lengths),
        (weights, end),
        blocks=-(-max_tokens // STEPS),
        wanted=("tokens", "lengths"),
        most_graphed_rows=most_graphed_rows,
        few_rows=_FEW_ROWS if drops_rows else math.inf,
    )
    return tokens[:, :max_tokens].contiguous(), lengths
