"""The typed layers that FGIM's kernels run, and their meaning in plain PyTorch.

Value 0 is the network's input, and layer i makes value i + 1. `source` names the value that a layer reads, and `width`
is the size of its result.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

MAX_LAYERS = 64  # kMaxLayers in csrc/kernels.h

Function = Literal["relu", "gelu", "gelu_tanh", "tanh", "sigmoid", "silu", "elu", "selu"]


class Linear(NamedTuple):
    source: int
    width: int
    weight: Tensor  # [width, the source's width]
    bias: Tensor | None


class Activation(NamedTuple):
    source: int
    width: int
    function: Function
    slope: float  # below zero, for a leaky "relu"; alpha, for "elu"


class Norm(NamedTuple):
    """y / max(sqrt(share * sum(y^2) + epsilon), floor), where y is the source, less its mean if `centered`."""

    source: int
    width: int
    centered: bool
    share: float
    epsilon: float
    floor: float


class Scale(NamedTuple):
    source: int
    width: int
    weight: Tensor  # [width]
    bias: Tensor  # [width]


class Add(NamedTuple):
    source: int
    width: int
    other: int


Layer = Linear | Activation | Norm | Scale | Add


class Graph(NamedTuple):
    layers: tuple[Layer, ...]  # in float32, unless the network is in float64
    constants: tuple[Tensor, ...]  # the network's own tensors, from which the layers' were made


_FUNCTIONS: dict[Function, Callable[[Tensor, float], Tensor]] = {
    "relu": F.leaky_relu,
    "gelu": lambda x, _: F.gelu(x),
    "gelu_tanh": lambda x, _: F.gelu(x, approximate="tanh"),
    "tanh": lambda x, _: torch.tanh(x),
    "sigmoid": lambda x, _: torch.sigmoid(x),
    "silu": lambda x, _: F.silu(x),
    "elu": F.elu,
    "selu": lambda x, _: F.selu(x),
}


def sources(layer: Layer) -> tuple[int, ...]:
    return (layer.source, layer.other) if isinstance(layer, Add) else (layer.source,)


def renumbered(layer: Layer, number: Callable[[int], int]) -> Layer:
    """The layer, reading `number(value)` for each value that it reads now."""
    if isinstance(layer, Add):
        return layer._replace(source=number(layer.source), other=number(layer.other))
    return layer._replace(source=number(layer.source))


def evaluate(layers: Sequence[Layer], x: Tensor) -> Tensor:
    """[B, d] to [B, the last layer's width]."""
    values = [x]
    for layer in layers:
        y = values[layer.source]
        if isinstance(layer, Linear):
            y = F.linear(y, layer.weight, layer.bias)
        elif isinstance(layer, Activation):
            y = _FUNCTIONS[layer.function](y, layer.slope)
        elif isinstance(layer, Norm):
            y = y - y.mean(1, keepdim=True) if layer.centered else y
            square = layer.share * y.square().sum(1, keepdim=True) + layer.epsilon
            y = y * square.clamp(min=layer.floor**2).rsqrt()
        elif isinstance(layer, Scale):
            y = y * layer.weight + layer.bias
        else:
            y = y + values[layer.other]
        values.append(y)
    return values[-1]
