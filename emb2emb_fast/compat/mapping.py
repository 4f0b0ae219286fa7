"""In place of `emb2emb.mapping`."""

import random
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.compat._saving import SavesMore
from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.mappings import add_offset

_Maker = Callable[..., nn.Module]


def _copies(make: _Maker, count: int, **settings: Any) -> nn.ModuleList:
    return nn.ModuleList(make(**settings) for _ in range(count))


class Mapping(nn.Module):
    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.embedding_size = embedding_size


class Id(Mapping):
    def forward(self, embeddings: Tensor) -> Tensor:
        return embeddings


class OffsetNet(Mapping):
    """With SELU, and no dropout on the offsets, each layer runs on the fused kernel."""

    def __init__(
        self,
        embedding_size: int,
        n_layers: int,
        nonlinearity: _Maker = nn.SELU,
        dropout: _Maker = nn.AlphaDropout,
        dropout_p: float = 0,
        offset_dropout_p: float = 0.0,
    ) -> None:
        super().__init__(embedding_size)
        self.n_layers, self.hidden_size = n_layers, embedding_size
        self.dropout_p, self.offset_dropout_p = dropout_p, offset_dropout_p
        # Made in turns, so that a seed gives the weights that it gave in the authors' code.
        linears = [nn.Linear(embedding_size, embedding_size) for _ in range(2 * n_layers)]
        self.mapping_in, self.mapping_out = nn.ModuleList(linears[::2]), nn.ModuleList(linears[1::2])
        self.activations = _copies(nonlinearity, n_layers)
        self.dropouts = _copies(dropout, n_layers * bool(dropout_p), p=dropout_p)
        self.offset_dropouts = _copies(nn.Dropout, n_layers * bool(offset_dropout_p), p=offset_dropout_p)

    def forward(self, embeddings: Tensor) -> Tensor:
        y, layers = embeddings, zip(self.mapping_in, self.activations, self.mapping_out, strict=True)
        for at, (inner, activation, outer) in enumerate(layers):
            y = self.dropouts[at](y) if self.dropouts else y
            if type(activation) is nn.SELU and not (self.offset_dropouts and self.training):
                y = add_offset(y, inner, outer)
            else:
                offset = outer(activation(inner(y)))
                y = y + (self.offset_dropouts[at](offset) if self.offset_dropouts else offset)
        return y


class ResNet(Mapping):
    def __init__(
        self,
        embedding_size: int,
        n_layers: int,
        nonlinearity: _Maker = nn.SELU,
        dropout: _Maker = nn.AlphaDropout,
        dropout_p: float = 0,
        offset_dropout_p: float = 0.0,
    ) -> None:
        super().__init__(embedding_size)
        self.offsetnet = OffsetNet(embedding_size, n_layers, nonlinearity, dropout, dropout_p, offset_dropout_p)
        self.final_activation, self.final_layer = nonlinearity(), nn.Linear(embedding_size, embedding_size)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.final_layer(self.final_activation(self.offsetnet(embeddings)))


class MLP(Mapping):
    def __init__(
        self,
        embedding_size: int,
        n_layers: int,
        hidden_size: int,
        nonlinearity: _Maker = nn.SELU,
        dropout: _Maker = nn.AlphaDropout,
        dropout_p: float = 0,
    ) -> None:
        super().__init__(embedding_size)
        self.hidden_size, self.dropout_p = hidden_size, dropout_p
        sizes = embedding_size, *[hidden_size] * n_layers, embedding_size
        self.mlp = nn.ModuleList(nn.Linear(below, above) for below, above in pairwise(sizes))
        self.activations = _copies(nonlinearity, n_layers)
        self.dropouts = _copies(dropout, n_layers * bool(dropout_p), p=dropout_p)

    def forward(self, embeddings: Tensor) -> Tensor:
        for at, activation in enumerate(self.activations):
            embeddings = activation(self.mlp[at](embeddings))
            embeddings = self.dropouts[at](embeddings) if self.dropouts else embeddings
        return self.mlp[-1](embeddings)


class MeanOffsetVectorMLP(Mapping, SavesMore):
    """Adds `factor` times the mean vector of a sample of `Y`, less that of a sample of `X`."""

    x_mean: Tensor
    y_mean: Tensor

    def __init__(
        self,
        embedding_size: int,
        factor: float,
        encoder: Callable[[list[str]], Tensor],
        X: Sequence[str],
        Y: Sequence[str],
        num_samples: int = 1000,
        bsize: int = 16,
    ) -> None:
        super().__init__(embedding_size)
        self.factor = torch.tensor(factor)
        for name, texts in ("x_mean", X), ("y_mean", Y):
            if not (sample := random.sample(list(texts), min(num_samples, len(texts)))):
                raise InputError("the mean offset needs at least one text in each of X and Y")
            with torch.no_grad():
                vectors = torch.cat([encoder(sample[at : at + bsize]) for at in range(0, len(sample), bsize)])
            self.register_buffer(name, vectors.mean(0), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.factor * (self.y_mean - self.x_mean)

    def _extras(self) -> dict[str, Tensor]:
        return {"x_mean": self.x_mean, "y_mean": self.y_mean}
