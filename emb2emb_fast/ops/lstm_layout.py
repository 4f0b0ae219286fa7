"""LSTM and decoder tensors, checked and laid out as csrc/kernels.h's Cell and Decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops import backends, native
from emb2emb_fast.ops.checks import check_count, check_shape
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, LSTMWeights

MAX_TOKENS = 4096


def flatten(weights: DecoderWeights) -> list[Tensor | None]:
    return [*weights.lstm, weights.projection, weights.output, weights.bias]


def unflatten(tensors: Sequence[Any]) -> DecoderWeights:
    return DecoderWeights(LSTMWeights(*tensors[:5]), *tensors[5:8])


def plain(tensors: Sequence[Tensor | None]) -> list[Any]:
    """In contiguous float32, for a GPU."""
    return [None if tensor is None else native.plain(tensor) for tensor in tensors]


def check_lstm(weights: LSTMWeights) -> None:
    width = weights.weight_hh.shape[-1]
    check_shape("weight_hh", weights.weight_hh, 4 * width, width)
    check_shape("embedding", weights.embedding, "tokens", "size")
    check_shape("weight_ih", weights.weight_ih, 4 * width, weights.embedding.shape[1])
    check_shape("bias_hh", weights.bias_hh, 4 * width)
    check_shape("bias_ih", weights.bias_ih, 4 * width)


def check_decoder(weights: DecoderWeights, state: DecoderState, max_tokens: int, *special_tokens: int) -> None:
    check_lstm(weights.lstm)
    check_count("max_tokens", max_tokens, MAX_TOKENS)
    vocabulary, width, rows = len(weights.lstm.embedding), weights.lstm.weight_hh.shape[1], len(state.hidden)
    features = width if weights.projection is None else len(weights.projection)
    check_shape("projection", weights.projection, features, width)
    check_shape("output", weights.output, vocabulary, features)
    check_shape("bias", weights.bias, vocabulary)
    for name, tensor, size in zip(state._fields, state, (width, width, 4 * width, features), strict=True):
        check_shape(name, tensor, rows, size)
    for token in special_tokens:
        if not 0 <= token < vocabulary:
            raise InputError(f"token ids must lie in 0..{vocabulary - 1}, got {token}")


def pad_gates(gates: Tensor) -> Tensor:
    """[..., 4H] as [..., 4, padded H]."""
    return native.pad(gates.float().unflatten(-1, (4, gates.shape[-1] // 4)), -1)


def lay_out_cell(tensors: Sequence[Any]) -> native.Arguments:
    weights = LSTMWeights(*tensors[:5])
    recurrent = native.pad(pad_gates(weights.weight_hh.t()), 0)
    return {
        "width": len(recurrent),
        "table": pad_gates(weights.inputs(torch.arange(len(weights.embedding), device="cpu"))),
        "recurrent": recurrent.unflatten(2, (-1, backends.kernels().lanes)).permute(2, 0, 1, 3).contiguous(),
    }


def lay_out_decoder(tensors: Sequence[Any]) -> native.Arguments:
    weights = unflatten(tensors)
    return lay_out_cell(tensors) | {
        "features": native.padded_size(weights.output.shape[1]),
        "projection": None if weights.projection is None else native.pack(native.pad(weights.projection, 1)),
        "output": native.pad(weights.output, 1),
        "bias": weights.bias,
    }


def lay_out_state(state: DecoderState) -> native.Arguments:
    return {
        "rows": len(state.hidden),
        "hidden": native.pad(state.hidden.float(), 1),
        "memory": native.pad(state.memory.float(), 1),
        "gate_term": None if state.gate_term is None else pad_gates(state.gate_term),
        "feature_term": None if state.feature_term is None else native.pad(state.feature_term.float(), 1),
    }
