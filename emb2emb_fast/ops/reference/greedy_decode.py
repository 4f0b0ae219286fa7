import torch
from torch import Tensor

from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, decoder_logits, decoder_step


def greedy_decode(
    weights: DecoderWeights, state: DecoderState, start: int, end: int, max_tokens: int
) -> tuple[Tensor, Tensor]:
    """Return each row's tokens before `end`, padded with zeros, and how many there are.

    A row whose logits are not finite ends there.
    """
    rows = torch.arange(len(state.hidden), device=state.hidden.device)
    tokens, lengths = rows.new_zeros(len(rows), max_tokens), torch.zeros_like(rows)
    previous = torch.full_like(rows, start)
    for position in range(max_tokens):
        state = decoder_step(weights, state, previous)
        peak, previous = decoder_logits(weights, state).max(1)
        going = (previous != end) & peak.isfinite()
        rows, previous, state = rows[going], previous[going], state.select(going)
        if not len(rows):
            break
        tokens[rows, position], lengths[rows] = previous, position + 1
    return tokens, lengths
