"""Beam search in steps of one shape: each row has `beam` places from the start, and an empty one scores -inf."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops import gpu, graphs
from emb2emb_fast.ops.portable.greedy_decode import MOST_GRAPHED_LOGITS, STEPS
from emb2emb_fast.ops.reference.beam_search import Blanks, read_token, score_endings
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, decoder_logits, decoder_step
from emb2emb_fast.ops.reference.search import Hypotheses, keep_best

_PREFIX_BUCKET = 32  # so that one graph serves prefixes of many lengths


class _Prefixes(NamedTuple):
    hidden: Tensor
    memory: Tensor
    gate_term: Tensor | None
    previous: Tensor  # [B]
    tokens: Tensor  # [B, P]
    lengths: Tensor  # [B]
    position: Tensor  # [B, 1]


class _Beams(NamedTuple):
    """A `DecoderState` with a second dimension K for the beam, then the `Hypotheses` that are closed, then the rest."""

    hidden: Tensor
    memory: Tensor
    gate_term: Tensor | None
    feature_term: Tensor | None
    best_tokens: Tensor
    best_lengths: Tensor
    best_scores: Tensor
    previous: Tensor  # [B, K]
    written: Tensor  # [B, K, max_tokens + 1]; the last step writes to the last column, which nothing reads
    lengths: Tensor  # [B, K], all alike
    scores: Tensor  # [B, K]
    closers: Tensor  # [B]


def beam_search(
    weights: DecoderWeights,
    state: DecoderState,
    blanks: Blanks,
    start: int,
    max_tokens: int,
    beam: int,
    results: int,
    floor: float,
    graphed: bool = False,
) -> Hypotheses:
    """As the reference, for float32 tensors."""
    rows, closers = len(blanks.closers), blanks.closers
    graphed = graphed and 0 < rows * beam * len(weights.output) <= MOST_GRAPHED_LOGITS
    state, previous = _read_prefixes(weights, state, blanks, start, graphed)

    def for_each_place(part: Tensor) -> Tensor:
        return part[:, None].expand(-1, beam, *part.shape[1:])

    beams = _Beams(
        hidden=for_each_place(state.hidden),
        memory=for_each_place(state.memory),
        gate_term=None if state.gate_term is None else for_each_place(state.gate_term),
        feature_term=None if state.feature_term is None else for_each_place(state.feature_term),
        best_tokens=closers.new_zeros(rows, results, max_tokens + 1),
        best_lengths=closers.new_zeros(rows, results),
        best_scores=state.hidden.new_full((rows, results), -torch.inf),
        previous=for_each_place(previous),
        written=closers.new_zeros(rows, beam, max_tokens + 1),
        lengths=closers.new_zeros(rows, beam),
        scores=F.pad(state.hidden.new_zeros(rows, 1), (0, beam - 1), value=-torch.inf),
        closers=closers,
    )
    with graphs.repeating(_extend, beams, (weights, blanks.choices, floor), graphed) as (own, run):
        for step in range(1, max_tokens + 2):
            run()
            if step % STEPS == 0 and step <= max_tokens and not gpu.capturing(closers):
                can_win = own.scores > own.best_scores[:, -1:].clamp(min=floor)
                if not can_win[:rows].any():
                    break
        found = own.best_tokens[:rows, :, :max_tokens], own.best_lengths[:rows], own.best_scores[:rows]
        return Hypotheses._make(part.clone(memory_format=torch.contiguous_format) for part in found)


def _read_prefixes(
    weights: DecoderWeights, state: DecoderState, blanks: Blanks, start: int, graphed: bool
) -> tuple[DecoderState, Tensor]:
    """The state before each prefix's last token, and that token."""
    (rows, longest), lengths = blanks.prefixes.shape, blanks.prefix_lengths
    tokens = F.pad(blanks.prefixes, (0, -longest % _PREFIX_BUCKET))
    prefixes = _Prefixes(*state[:3], torch.full_like(lengths, start), tokens, lengths, lengths.new_zeros(rows, 1))
    with graphs.repeating(_read, prefixes, (weights,), graphed) as (own, run):
        for _ in range(longest):
            run()
        hidden, memory, previous = (part[:rows].clone() for part in (own.hidden, own.memory, own.previous))
    return state._replace(hidden=hidden, memory=memory), previous


def _read(own: _Prefixes, weights: DecoderWeights) -> None:
    token = own.tokens.gather(1, own.position)[:, 0]
    reading = own.position[:, 0] < own.lengths
    state, previous = read_token(weights, DecoderState(*own[:3], None), own.previous, token, reading)
    own.hidden.copy_(state.hidden)
    own.memory.copy_(state.memory)
    own.previous.copy_(previous)
    own.position.add_(1)


def _extend(own: _Beams, weights: DecoderWeights, choices: Tensor, floor: float) -> None:
    """Close each hypothesis, and put the best of their extensions in their place."""
    shape = own.scores.shape
    state = DecoderState._make(None if part is None else part.flatten(0, 1) for part in own[:4])
    state = decoder_step(weights, state, own.previous.flatten())
    logits = decoder_logits(weights, state).unflatten(0, shape)
    closed, extended = score_endings(logits, own.scores, own.closers, choices, floor)
    best = Hypotheses(own.best_tokens, own.best_lengths, own.best_scores)
    for old, new in zip(best, keep_best(best, Hypotheses(own.written, own.lengths, closed)), strict=True):
        old.copy_(new)

    scores, picks = extended.topk(shape[1])
    parents = torch.arange(shape[0], device=picks.device)[:, None], picks // len(choices)
    own.scores.copy_(scores)
    own.previous.copy_(choices[picks % len(choices)])
    own.hidden.copy_(state.hidden.unflatten(0, shape)[parents])
    own.memory.copy_(state.memory.unflatten(0, shape)[parents])
    own.written.copy_(own.written[parents].scatter_(2, own.lengths[..., None], own.previous[..., None]))
    own.lengths.add_(1)
