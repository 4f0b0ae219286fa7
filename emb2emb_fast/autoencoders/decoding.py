"""Greedy decoding and beam search in PyTorch, for any decoder that can take one step at a time."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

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
    if beam == 1:
        _greedy(decoder, z, start, end, tokens, lengths)
    else:
        _beam_search(decoder, z, start, end, tokens, lengths, beam)
    return tokens, lengths


def _greedy(decoder: Stepper, z: Tensor, start: int, end: int, tokens: Tensor, lengths: Tensor) -> None:
    rows, state = torch.arange(len(z), device=z.device), decoder.begin(z)
    previous = torch.full_like(rows, start)
    for position in range(tokens.shape[1]):
        if not len(rows):
            break
        features, state = decoder.step(state, previous)
        peak, previous = F.linear(features, *decoder.output_layer()).max(1)
        if not (going := (previous != end) & peak.isfinite()).all():
            rows, previous, state = rows[going], previous[going], select(state, going)
        tokens[rows, position], lengths[rows] = previous, position + 1


def _beam_search(decoder: Stepper, z: Tensor, start: int, end: int, tokens: Tensor, lengths: Tensor, beam: int) -> None:
    rows, state = torch.arange(len(z), device=z.device), decoder.begin(z)
    previous, written = torch.full_like(rows, start), tokens[:, None].clone()
    scores, best = torch.zeros(len(z), 1, device=z.device), torch.full((len(z),), -torch.inf, device=z.device)
    for length in range(tokens.shape[1] + 1):
        features, state = decoder.step(state, previous)
        extended = F.linear(features, *decoder.output_layer()).float().log_softmax(1).unflatten(0, scores.shape)
        extended = (extended + scores[..., None]).nan_to_num(-torch.inf, neginf=-torch.inf)
        closed, which = extended[..., end].max(1)
        better = closed > best[rows]
        won = rows[better]
        best[won], tokens[won], lengths[won] = closed[better], written[better, which[better]], length

        extended[..., end] = -torch.inf
        width, vocabulary = extended.shape[1:]
        scores, picks = extended.flatten(1).topk(min(beam, width * vocabulary))
        going = (scores[:, 0] > best[rows]).nonzero()  # a score only falls
        if length == tokens.shape[1] or not len(going):
            break
        rows, scores, picks = rows[going[:, 0]], scores[going[:, 0]], picks[going[:, 0]]
        state, written = (
            select(state, (going * width + picks // vocabulary).flatten()),
            written[going, picks // vocabulary],
        )
        written[:, :, length] = picks % vocabulary
        previous = written[:, :, length].flatten()
