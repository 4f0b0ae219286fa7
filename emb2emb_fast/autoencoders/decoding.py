"""Greedy decoding and beam search in PyTorch, for any decoder that can take one step at a time."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops.portable.greedy_decode import STEPS

State = tuple[Tensor, ...]  # each tensor has a row for each sequence


class Stepper(Protocol):
    def begin(self, z: Tensor) -> State: ...

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """Read one token a row. Returns what the output layer sees, and the new state."""

    def output_layer(self) -> tuple[Tensor, Tensor]:
        """Its weight [V, E] and bias [V]."""


def select(state: State, rows: Tensor) -> State:
    return tuple(part[rows] for part in state)


def decode(decoder: Stepper, z: Tensor, start: int, end: int, max_tokens: int, beam: int) -> tuple[Tensor, Tensor]:
    """Each row's tokens [B, max_tokens] before `end`, and how many there are."""
    tokens = torch.zeros(len(z), max_tokens, dtype=torch.int64, device=z.device)
    lengths = torch.zeros_like(tokens[:, 0])
    if not len(z):
        return tokens, lengths
    period = 1 if z.is_cpu else STEPS  # dropping the finished rows waits for a GPU, so there they step along a while
    if beam == 1:
        _greedy(decoder, z, start, end, tokens, lengths, period)
    else:
        _beam_search(decoder, z, start, end, tokens, lengths, period, beam)
    return tokens, lengths


def _greedy(decoder: Stepper, z: Tensor, start: int, end: int, tokens: Tensor, lengths: Tensor, period: int) -> None:
    rows, state = torch.arange(len(z), device=z.device), decoder.begin(z)
    previous, going = torch.full_like(rows, start), torch.ones_like(rows, dtype=torch.bool)
    for position in range(tokens.shape[1]):
        features, state = decoder.step(state, previous)
        peak, previous = F.linear(features, *decoder.output_layer()).max(1)
        going = going & (previous != end) & peak.isfinite()
        tokens[rows, position] = previous * going
        lengths.index_add_(0, rows, going.long())

        if (position + 1) % period == 0 and len(left := going.nonzero()[:, 0]) < len(rows):
            if not len(left):
                break
            rows, previous, going, state = rows[left], previous[left], going[left], select(state, left)


def _beam_search(
    decoder: Stepper, z: Tensor, start: int, end: int, tokens: Tensor, lengths: Tensor, period: int, beam: int
) -> None:
    rows, state = torch.arange(len(z), device=z.device), decoder.begin(z)
    previous, written = torch.full_like(rows, start), tokens[:, None].clone()
    scores, best = torch.zeros(len(z), 1, device=z.device), torch.full((len(z),), -torch.inf, device=z.device)
    for length in range(tokens.shape[1] + 1):
        features, state = decoder.step(state, previous)
        extended = F.linear(features, *decoder.output_layer()).float().log_softmax(1).unflatten(0, scores.shape)
        extended = (extended + scores[..., None]).nan_to_num(-torch.inf, neginf=-torch.inf)
        closed, which = extended[..., end].max(1)
        going, better = torch.arange(len(rows), device=z.device)[:, None], closed > best[rows]
        best[rows] = closed.where(better, best[rows])
        tokens[rows] = written[going[:, 0], which].where(better[:, None], tokens[rows])
        lengths[rows] = lengths[rows].masked_fill(better, length)
        if length == tokens.shape[1]:
            break

        extended[..., end].fill_(-torch.inf)
        width, vocabulary = extended.shape[1:]
        scores, picks = extended.flatten(1).topk(min(beam, width * vocabulary))
        if (length + 1) % period == 0:
            going = (scores[:, 0] > best[rows]).nonzero()  # a score only falls
            if not len(going):
                break
            rows, scores, picks = rows[going[:, 0]], scores[going[:, 0]], picks[going[:, 0]]
        state = select(state, (going * width + picks // vocabulary).flatten())
        written = written[going, picks // vocabulary]
        written[:, :, length] = picks % vocabulary
        previous = written[:, :, length].flatten()
