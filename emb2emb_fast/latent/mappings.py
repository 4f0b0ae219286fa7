"""Mappings from one latent vector to another."""

from typing import Any

import numpy as np
import torch
from torch import nn

from emb2emb_fast.latent.tracing import is_altered
from emb2emb_fast.ops.checks import check_count
from emb2emb_fast.ops.offset_layer import offset_layer

MAX_LATENT_SIZE = 16_384


class OffsetNet(nn.Module):
    """Mai et al.'s mapping. Each layer adds an offset to its input: y + V SELU(W y)."""

    def __init__(self, embedding_size: int, n_layers: int = 1) -> None:
        super().__init__()
        check_count("embedding_size", embedding_size, MAX_LATENT_SIZE)
        check_count("n_layers", n_layers, 64)
        self.mapping_in = nn.ModuleList(nn.Linear(embedding_size, embedding_size) for _ in range(n_layers))
        self.mapping_out = nn.ModuleList(nn.Linear(embedding_size, embedding_size) for _ in range(n_layers))

    def forward(self, y: Any) -> Any:
        """Map a tensor or a NumPy array [..., d] to one of the same kind."""
        if isinstance(y, np.ndarray):
            device = next(self.parameters()).device
            return self.forward(torch.from_numpy(y.copy()).to(device)).numpy(force=True)
        for inner, outer in zip(self.mapping_in, self.mapping_out, strict=True):
            if all(type(layer) is nn.Linear and not is_altered(layer) for layer in (inner, outer)):
                y = offset_layer(y, inner.weight, inner.bias, outer.weight, outer.bias)  # type: ignore[arg-type]
            else:  # a hook, an adapter or a quantized layer must run
                y = y + outer(torch.selu(inner(y)))
        return y
