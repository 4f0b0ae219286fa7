"""Greedy LSTM decoding."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from emb2emb_fast.ops import backends, lstm_layout, native
from emb2emb_fast.ops.catalogue import FLOOR
from emb2emb_fast.ops.portable import greedy_decode as portable
from emb2emb_fast.ops.reference import greedy_decode as reference
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights
from emb2emb_fast.ops.registration import register

_LARGE_MODEL = 6_000_000  # weights read in a step; from about here they no longer stay in a GPU's L2 cache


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


def _allocate(backend: str, may_graph: bool, weights: Any, state: Sequence[Any], *limits: int) -> tuple[Tensor, Tensor]:
    lengths = state[0].new_zeros(state[0].shape[0], dtype=torch.int64)
    return lengths.new_zeros(lengths.shape[0], limits[-1]), lengths


def _kernel(
    backend: str, may_graph: bool, tensors: Sequence[Any], parts: Sequence[Any], start: int, end: int, max_tokens: int
) -> tuple[Tensor, Tensor]:
    state = DecoderState(*parts)
    lstm_layout.check_decoder(lstm_layout.unflatten(tensors), state, max_tokens, start, end)
    if backend != "cpu":
        weights = lstm_layout.unflatten(lstm_layout.plain(tensors))
        state = DecoderState(*lstm_layout.plain(parts))
        return _decode_on_gpu(backend, may_graph, weights, state, start, end, max_tokens)
    tokens, lengths = _allocate(backend, may_graph, tensors, parts, max_tokens)
    job = {"start_token": start, "end_token": end, "max_tokens": max_tokens, "tokens": tokens, "lengths": lengths}
    native.call("greedy_decode", **native.derived(_lay_out, tensors), **lstm_layout.lay_out_state(state), **job)
    return tokens, lengths


def _decode_on_gpu(
    kernel: str, may_graph: bool, weights: DecoderWeights, state: DecoderState, start: int, end: int, max_tokens: int
) -> tuple[Tensor, Tensor]:
    decode = partial(portable.greedy_decode, weights, state, start, end, max_tokens)

    def by_kernel() -> tuple[Tensor, Tensor]:
        if kernel == "graph":
            return decode(most_graphed_rows=may_graph * portable.MOST_GRAPHED_LOGITS // len(weights.output))
        from emb2emb_fast.ops.triton.greedy_decode import MOST_GRAPHED_ROWS, advance

        return decode(most_graphed_rows=may_graph * MOST_GRAPHED_ROWS, take_steps=advance, drops_rows=False)

    return decode() if kernel == FLOOR else backends.attempt(_operation(weights), kernel, by_kernel, decode)


def _operation(weights: DecoderWeights) -> str:
    is_large = weights.lstm.weight_hh.numel() + weights.output.numel() > _LARGE_MODEL
    return "greedy decoding of a large model" if is_large else "greedy decoding"


_decode = register(
    "greedy_decode",
    "(str backend, bool may_graph, Tensor?[] weights, Tensor?[] state, int start, int end, int max_tokens)"
    " -> (Tensor, Tensor)",
    _kernel,
    _allocate,
)


def greedy_decode(
    weights: DecoderWeights, state: DecoderState, start: int, end: int, max_tokens: int
) -> tuple[Tensor, Tensor]:
    """Return each row's tokens before `end`, padded with zeros to `max_tokens`, and how many there are."""
    tensors = lstm_layout.flatten(weights)
    backend = backends.choose(_operation(weights), (*state, *tensors), gpu=("triton", "graph", FLOOR))
    if backend != "reference":
        # torch.compile may make graphs of its own, whose memory must hold nothing that outlives the call.
        return _decode(backend, not torch.compiler.is_compiling(), tensors, list(state), start, end, max_tokens)
    lstm_layout.check_decoder(weights, state, max_tokens, start, end)
    with torch.no_grad():
        return reference.greedy_decode(weights, state, start, end, max_tokens)
