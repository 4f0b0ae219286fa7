"""Mappings from one latent vector to another."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.networks import is_altered
from emb2emb_fast.ops.checks import check_count
from emb2emb_fast.ops.offset_layer import offset_layer

MAX_LATENT_SIZE = 16_384
MAX_LAYERS = 64


def add_offset(y: Tensor, inner: Any, outer: Any) -> Tensor:
    if all(type(layer) is nn.Linear and not is_altered(layer) for layer in (inner, outer)):
        return offset_layer(y, inner.weight, inner.bias, outer.weight, outer.bias)
    return y + outer(torch.selu(inner(y)))  # a hook, an adapter or a quantized layer must run


class OffsetNet(nn.Module):
    """Mai et al.'s mapping. Each of `n_layers` adds an offset to its input [..., `embedding_size`]: y + V SELU(W y).

    Example:
        >>> ef.OffsetNet(16)(torch.randn(4, 16)).shape
        torch.Size([4, 16])
    """

    def __init__(self, embedding_size: int, n_layers: int = 1) -> None:
        super().__init__()
        check_count("embedding_size", embedding_size, MAX_LATENT_SIZE)
        check_count("n_layers", n_layers, MAX_LAYERS)
        self.mapping_in = nn.ModuleList(nn.Linear(embedding_size, embedding_size) for _ in range(n_layers))
        self.mapping_out = nn.ModuleList(nn.Linear(embedding_size, embedding_size) for _ in range(n_layers))

    def forward(self, y: Any) -> Any:
        """Map a tensor or a NumPy array [..., d] to one of the same kind."""
        if isinstance(y, np.ndarray):
            device = next(self.parameters()).device
            return self.forward(torch.from_numpy(y.copy()).to(device)).numpy(force=True)
        for inner, outer in zip(self.mapping_in, self.mapping_out, strict=True):
            y = add_offset(y, inner, outer)
        return y


class ResNet(nn.Module):
    """OffsetNet's `n_layers`, then SELU and one more Linear, over vectors [..., `embedding_size`].

    Unlike OffsetNet, it cannot simply pass its input on.
    """

    def __init__(self, embedding_size: int, n_layers: int = 1) -> None:
        super().__init__()
        self.offsetnet = OffsetNet(embedding_size, n_layers)
        self.final_layer = nn.Linear(embedding_size, embedding_size)

    def forward(self, y: Tensor) -> Tensor:
        return self.final_layer(torch.selu(self.offsetnet(y)))


class MLP(nn.Module):
    """`n_layers` hidden layers with SELU and a Linear back, over vectors [..., `embedding_size`].

    `hidden_size` is by default that size too.
    """

    def __init__(self, embedding_size: int, n_layers: int = 1, hidden_size: int | None = None) -> None:
        super().__init__()
        hidden_size = embedding_size if hidden_size is None else hidden_size
        check_count("embedding_size", embedding_size, MAX_LATENT_SIZE)
        check_count("hidden_size", hidden_size, MAX_LATENT_SIZE)
        check_count("n_layers", n_layers, MAX_LAYERS)
        sizes = embedding_size, *[hidden_size] * n_layers, embedding_size
        self.mlp = nn.ModuleList(nn.Linear(below, above) for below, above in pairwise(sizes))

    def forward(self, y: Tensor) -> Tensor:
        *hidden, last = self.mlp
        for layer in hidden:
            y = torch.selu(layer(y))
        return last(y)


MAPPINGS = {"offsetnet": OffsetNet, "mlp": MLP, "resnet": ResNet}


def check_mapping(kind: str, layers: int) -> None:
    check_count("the mapping's layers", layers, MAX_LAYERS)
    if kind not in MAPPINGS:
        raise InputError(f"unknown mapping {kind!r}; choose from {', '.join(MAPPINGS)}")


def new_mapping(kind: str, layers: int, embedding_size: int) -> nn.Module:
    check_mapping(kind, layers)
    return MAPPINGS[kind](embedding_size, layers)
