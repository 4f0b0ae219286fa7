from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, decoder_logits, decoder_step


class Blanks(NamedTuple):
    """Where each row writes: after its prefix and before its closer, using only `choices`."""

    prefixes: Tensor  # [B, P]
    prefix_lengths: Tensor  # [B]
    closers: Tensor  # [B]
    choices: Tensor  # distinct token ids


class Hypotheses(NamedTuple):
    """Best first. A place that no hypothesis reached scores -inf; tokens past a length mean nothing."""

    tokens: Tensor  # [B, results, max_tokens]
    lengths: Tensor  # [B, results]
    scores: Tensor  # [B, results]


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
    prefixes, prefix_lengths, closers, choices = blanks
    rows = torch.arange(len(closers), device=closers.device)
    previous = torch.full_like(closers, start)
    for position in range(prefixes.shape[1]):
        reading, ahead = position < prefix_lengths, decoder_step(weights, state, previous)
        state = state._replace(
            hidden=ahead.hidden.where(reading[:, None], state.hidden),
            memory=ahead.memory.where(reading[:, None], state.memory),
        )
        previous = prefixes[:, position].where(reading, previous)

    scores = state.hidden.new_zeros(len(rows), 1)
    written = closers.new_zeros(len(rows), 1, max_tokens)
    best = Hypotheses(
        written.repeat(1, results, 1), closers.new_zeros(len(rows), results), scores.repeat(1, results) - torch.inf
    )
    for length in range(max_tokens + 1):
        state = decoder_step(weights, state, previous)
        logits = decoder_logits(weights, state).unflatten(0, scores.shape)
        closing, writing = logits[rows, :, closers], logits[:, :, choices]
        total = writing.logsumexp(2)
        base = scores - total.where(torch.isin(closers, choices)[:, None], total.logaddexp(closing))

        closed = (base + closing).where(base + closing > floor, -torch.inf)
        pool = [
            torch.cat(pair, 1)
            for pair in zip(best, (written, torch.full_like(written[..., 0], length), closed), strict=True)
        ]
        order = pool[2].argsort(dim=1, descending=True, stable=True)[:, :results]
        best = Hypotheses(*(part[rows[:, None], order] for part in pool))

        extended = (base[..., None] + writing).flatten(1)
        if length == max_tokens or not (extended > best.scores[:, -1:].clamp(min=floor)).any():
            break
        width = scores.shape[1]
        scores, picks = extended.topk(min(beam, extended.shape[1]))
        parents, tokens = picks // len(choices), choices[picks % len(choices)]
        state, previous = state.select((rows[:, None] * width + parents).flatten()), tokens.flatten()
        written = written[rows[:, None], parents]
        written[:, :, length] = tokens
    return best
