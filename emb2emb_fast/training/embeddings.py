"""The frozen encoder's vectors, computed once and kept on disk."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from emb2emb_fast.models.base import Model
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.disk import mapped

_CHUNK = 8192
_GPU_SHARE = 0.25  # of a GPU's free memory, which the vectors may take


def chunk_size(model: Model) -> int:
    return min(model.autoencoder.batch_size, 1024)


def encode(model: Model, corpus: Corpus) -> Tensor:
    if model.reads_tokens:
        return model.token_autoencoder.encode_tokens(corpus.padded())
    return model.encode(corpus.texts())


class Embeddings:
    def __init__(self, model: Model, batches: Iterable[Tensor], folder: Path | None) -> None:
        self.device, vectors = model.device, (z.float().numpy(force=True).tobytes() for z in batches)
        self._z = mapped(vectors, np.float32, folder).view(-1, model.autoencoder.latent_size)
        if self.device.type == "cuda" and self._z.nbytes < _GPU_SHARE * torch.cuda.mem_get_info(self.device)[0]:
            self._z = self._z.to(self.device)

    def __len__(self) -> int:
        return len(self._z)

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        return self._z[rows].to(self.device)

    def mean(self, weights: Tensor) -> Tensor:
        """[K, d]: the mean under each column of `weights` [N, K]."""
        parts = zip(weights.split(_CHUNK), self._z.split(_CHUNK), strict=True)
        total = torch.stack([part.T.to(z.device) @ z for part, z in parts]).sum(0)
        return (total / weights.sum(0).clamp(min=1e-6)[:, None].to(total.device)).to(self.device)
