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
        state, previous = read_token(weights, state, previous, prefixes[:, position], position < prefix_lengths)

    scores = state.hidden.new_zeros(len(rows), 1)
    written = closers.new_zeros(len(rows), 1, max_tokens)
    best = Hypotheses(
        written.repeat(1, results, 1), closers.new_zeros(len(rows), results), scores.repeat(1, results) - torch.inf
    )
    for length in range(max_tokens + 1):
        state = decoder_step(weights, state, previous)
        logits = decoder_logits(weights, state).unflatten(0, scores.shape)
        closed, extended = score_endings(logits, scores, closers, choices, floor)
        best = keep_best(best, Hypotheses(written, torch.full_like(written[..., 0], length), closed))

        if length == max_tokens or not (extended > best.scores[:, -1:].clamp(min=floor)).any():
            break
        width = scores.shape[1]
        scores, picks = extended.topk(min(beam, extended.shape[1]))
        parents, tokens = picks // len(choices), choices[picks % len(choices)]
        state, previous = state.select((rows[:, None] * width + parents).flatten()), tokens.flatten()
        written = written[rows[:, None], parents]
        written[:, :, length] = tokens
    return best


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


def keep_best(best: Hypotheses, more: Hypotheses) -> Hypotheses:
    """The best of both, as many as `best` has. Of two that tie, the earlier stays."""
    pool = Hypotheses._make(torch.cat(pair, 1) for pair in zip(best, more, strict=True))
    order = pool.scores.argsort(dim=1, descending=True, stable=True)[:, : best.scores.shape[1]]
    rows = torch.arange(len(order), device=order.device)[:, None]
    return Hypotheses._make(part[rows, order] for part in pool)
