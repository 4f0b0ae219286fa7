"""Chains of Linear layers and (leaky) ReLUs, as the kernels that step through a Gram matrix read them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops import layers as typed
from emb2emb_fast.ops.checks import check_shape
from emb2emb_fast.ops.native import plain


class Layer(NamedTuple):
    """A Linear, and the slope below zero of the activation after it: 0 for a ReLU, 1 for none."""

    weight: Tensor
    bias: Any  # a tensor, or None
    slope: float


def as_chain(layers: Sequence[typed.Layer]) -> list[Layer] | None:
    """None if the layers are anything more."""
    chain: list[Layer] = []
    for number, layer in enumerate(layers):
        if layer.source != number:
            return None
        if isinstance(layer, typed.Linear):
            chain.append(Layer(layer.weight, layer.bias, 1.0))
        elif chain and isinstance(layer, typed.Activation) and layer.function == "relu" and layer.slope >= 0:
            chain[-1] = Layer(chain[-1].weight, chain[-1].bias, chain[-1].slope * layer.slope)
        else:
            return None
    return None if chain and chain[-1].slope != 1 else chain


def flatten(layers: Sequence[Layer]) -> list[Tensor | None]:
    return [tensor for layer in layers for tensor in (layer.weight, layer.bias)]


def unflatten(tensors: Sequence[Any], slopes: Sequence[float]) -> list[Layer]:
    return [Layer(*parts) for parts in zip(tensors[::2], tensors[1::2], slopes, strict=True)]


def prepare(name: str, layers: Sequence[Layer], dim: int) -> list[Layer]:
    """Checked, in float32, and with at least one hidden layer."""
    chain = []
    for number, (weight, bias, slope) in enumerate(layers):
        check_shape(f"the {name}'s weight {number}", weight, "units", dim)
        check_shape(f"the {name}'s bias {number}", bias, dim := len(weight))
        bias = weight.new_zeros(dim) if bias is None else bias
        chain.append(Layer(plain(weight), plain(bias), slope))
    if len(chain) == 1:
        chain.append(Layer(torch.eye(dim, out=chain[0].weight.new_empty(0)), chain[0].weight.new_zeros(dim), 1.0))
    if chain and name == "discriminator":
        check_shape("the discriminator's logit", chain[-1].bias, 1)
    return chain


def reach(chain: Sequence[Layer]) -> Tensor:
    """How much each unit of the first layer can move an output."""
    squares = chain[-1].weight.square().amax(0)
    for layer in reversed(chain[1:-1]):
        squares = squares @ layer.weight.square()
    return squares.sqrt()
