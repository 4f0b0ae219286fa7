"""Greedy decoding in blocks of steps. The host looks once a block, and drops the finished rows if they are half."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops import gpu, graphs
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
    state, previous, max_tokens = DecoderState(*batch[:4]), batch.previous, batch.tokens.shape[1] - 1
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
    rows = torch.arange(len(state.hidden), device=state.hidden.device)
    tokens, lengths = rows.new_zeros(len(rows), max_tokens + 1), torch.zeros_like(rows)
    batch = Batch(*state, torch.full_like(rows, start), torch.ones_like(rows, dtype=torch.bool), tokens, lengths)
    blocks, left = -(-max_tokens // STEPS), len(rows)
    while blocks and left:
        size = left
        fewest = size // 2 if drops_rows and size > _FEW_ROWS else 0
        with graphs.repeating(take_steps, batch, (weights, end), size <= most_graphed_rows) as (own, run):
            while blocks and left > fewest:
                run()
                blocks -= 1
                if blocks and not gpu.capturing(rows):
                    left = int(own.going.sum())
            tokens[rows], lengths[rows] = own.tokens[:size], own.lengths[:size]
            if blocks and left:
                going = own.going.byte().argsort(descending=True)[:left]  # a mask would wait for the host again
                rows = rows[going]
                batch = Batch._make(None if part is None else part[going] for part in own)
    return tokens[:, :max_tokens].contiguous(), lengths
