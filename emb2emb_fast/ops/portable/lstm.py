"""Reading given tokens in one call of torch's LSTM, which on a GPU is cuDNN's."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops import gpu
from emb2emb_fast.ops.reference.lstm import LSTMWeights, pool_states, score_states

_MOST_STATES = 1 << 26  # numbers held at once; cuDNN's workspace is several times as large
_setting_precision = threading.Lock()


def run(inputs: Tensor, start: Sequence[Tensor], parameters: Sequence[Tensor]) -> Tensor:
    """The states [B, T, H] over `inputs` [B, T, I], from the hidden state and memory [B, H] in `start`.

    `parameters` are weight_ih, weight_hh, bias_ih and bias_hh.
    """
    state = [part[None].to(inputs.dtype).contiguous() for part in start]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights")  # made anew for each call, they cannot stay packed
        return torch.lstm(inputs, state, list(parameters), True, 1, 0.0, torch.is_grad_enabled(), False, True)[0]


def lstm_pool(weights: LSTMWeights, tokens: Tensor, lengths: Tensor, total: bool) -> Tensor:
    """As the reference, for float32 weights."""
    pooled = []
    with _in_float32(tokens):
        for rows in _batches(weights, tokens):
            pooled.append(pool_states(_states(weights, tokens[rows]), lengths[rows], total))
    return torch.cat(pooled)


def lstm_score(
    weights: LSTMWeights, tokens: Tensor, lengths: Tensor, gate_term: Tensor, projection: Tensor, targets: Tensor
) -> Tensor:
    """As the reference, for float32 weights."""
    weights = weights._replace(bias_ih=weights.bias_ih + gate_term)
    scores = []
    with _in_float32(tokens):
        for rows in _batches(weights, tokens):
            states = _states(weights, tokens[rows])
            scores.append(score_states(states, lengths[rows], projection, weights.embedding[targets[rows]]))
    return torch.cat(scores)


def _batches(weights: LSTMWeights, tokens: Tensor) -> list[slice]:
    size = max(_MOST_STATES // (tokens.shape[1] * weights.weight_hh.shape[1]), 1)
    return [slice(start, start + size) for start in range(0, max(len(tokens), 1), size)]


def _states(weights: LSTMWeights, tokens: Tensor) -> Tensor:
    inputs = F.embedding(tokens, weights.embedding)
    width = weights.weight_hh.shape[1]
    if not len(tokens):
        return inputs.new_empty(*tokens.shape, width)
    parameters = weights.weight_ih, weights.weight_hh, weights.bias_ih, weights.bias_hh
    zeros = inputs.new_zeros(len(tokens), width)
    return run(inputs, (zeros, zeros), parameters)


@contextmanager
def _in_float32(near: Tensor) -> Iterator[None]:
    """cuDNN rounds to TF32 by default, which moves a vector by 1e-3. Here it does only if cuBLAS may."""
    cudnn: Any = torch.backends.cudnn  # its settings are not declared
    with _setting_precision, gpu.on_device_of(near), ExitStack() as settings:
        if near.is_cuda and not gpu.allows_tf32(near):
            if not gpu.HAS_FP32_PRECISION:
                _set_until_exit(settings, cudnn, "allow_tf32", False)
            else:
                # The wider setting first: once the RNNs' own has been set, it never again follows the wider ones.
                if cudnn.fp32_precision == "none":
                    _set_until_exit(settings, cudnn, "fp32_precision", "ieee")
                if cudnn.rnn.fp32_precision == "tf32":
                    _set_until_exit(settings, cudnn.rnn, "fp32_precision", "ieee")
        yield


def _set_until_exit(settings: ExitStack, owner: object, name: str, value: object) -> None:
    settings.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
