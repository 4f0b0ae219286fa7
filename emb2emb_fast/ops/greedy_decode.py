"""Greedy LSTM decoding."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from emb2emb_fast.ops import backends, lstm_layout, native
from emb2emb_fast.ops.cuda import lstm as cuda
from emb2emb_fast.ops.reference import greedy_decode as reference
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights
from emb2emb_fast.ops.registration import register


def _lay_out(tensors: Sequence[Any]) -> native.Arguments:
    """Adds the 8-bit output weights that screen the vocabulary, and the norms that bound their error."""
    decoder = lstm_layout.lay_out_decoder(tensors)
    output = native.pad(decoder["output"], 0)
    scale = (output.abs().amax(1, keepdim=True) / 127).clamp(min=1e-30)
    levels = (output / scale).round()
    grouped = levels.to(torch.int8).view(-1, backends.kernels().panel, output.shape[1] // 4, 4)
    norm = (levels * scale).norm(dim=1)
    return decoder | {
        "padded_vocabulary": len(output),
        "quantized": grouped.transpose(1, 2).contiguous(),
        "quantized_sum": levels.sum(1).int(),
        "scale": scale,
        "padded_bias": native.pad(decoder["bias"], 0, value=-torch.inf),
        "norm": norm,
        "error_norm": (output - levels * scale).norm(dim=1) + 1e-6 * norm,  # the screen itself rounds too
    }


def _allocate(backend: str, weights: Any, state: Sequence[Any], *limits: int) -> tuple[Tensor, Tensor]:
    lengths = state[0].new_zeros(state[0].shape[0], dtype=torch.int64)
    return lengths.new_zeros(lengths.shape[0], limits[-1]), lengths


def _kernel(
    backend: str, tensors: Sequence[Any], parts: Sequence[Any], start: int, end: int, max_tokens: int
) -> tuple[Tensor, Tensor]:
    weights, state = lstm_layout.unflatten(tensors), DecoderState(*parts)
    lstm_layout.check_decoder(weights, state, max_tokens, start, end)
    tokens, lengths = _allocate(backend, tensors, parts, max_tokens)
    job = {"start_token": start, "end_token": end, "max_tokens": max_tokens, "tokens": tokens, "lengths": lengths}
    if backend == "cuda":
        cuda.decode(weights, state, **job)
    else:
        native.call("greedy_decode", **native.derived(_lay_out, tensors), **lstm_layout.lay_out_state(state), **job)
    return tokens, lengths


_decode = register(
    "greedy_decode",
    "(str backend, Tensor?[] weights, Tensor?[] state, int start, int end, int max_tokens) -> (Tensor, Tensor)",
    _kernel,
    _allocate,
)


def greedy_decode(
    weights: DecoderWeights, state: DecoderState, start: int, end: int, max_tokens: int
) -> tuple[Tensor, Tensor]:
    """Return each row's tokens before `end`, padded with zeros to `max_tokens`, and how many there are."""
    tensors, gpu = lstm_layout.flatten(weights), ["cuda"] if cuda.fits(weights.lstm, weights.projection) else []
    if (backend := backends.choose("greedy decoding", (*tensors, *state), gpu=gpu)) != "reference":
        return _decode(backend, tensors, list(state), start, end, max_tokens)
    lstm_layout.check_decoder(weights, state, max_tokens, start, end)
    with torch.no_grad():
        return reference.greedy_decode(weights, state, start, end, max_tokens)
