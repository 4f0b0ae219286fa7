"""A user's own autoencoder. A model folder cannot hold it, so it holds a few of its vectors instead."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emb2emb_fast.autoencoders.base import Autoencoder, AutoencoderConfig, AutoencoderModule
from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.checks import check_shape

# How far its vectors may stray, as a share of their own spread: more than another device's rounding.
_TOLERANCE = 0.05


@dataclass(frozen=True)
class ExternalConfig(AutoencoderConfig):
    kind = "external"

    size: int
    probes: list[str]  # texts that it is known to accept

    @property
    def latent_size(self) -> int:
        return self.size


class ExternalAutoencoder(AutoencoderModule):
    config: ExternalConfig
    signature: Tensor  # the probes' vectors

    def __init__(self, config: ExternalConfig) -> None:
        super().__init__(config)
        self.register_buffer("signature", torch.zeros(len(config.probes), config.size))
        # In a tuple, so that a module's weights are neither saved nor moved with ours.
        self._borrowed: tuple[Autoencoder, ...] = ()
        self._like: Any = None  # an empty batch of the kind that it gives

    @classmethod
    def wrap(cls, autoencoder: Autoencoder, probes: list[str]) -> "ExternalAutoencoder":
        vectors = _vectors(autoencoder, probes)
        wrapped = cls(ExternalConfig(vectors.shape[1], probes))
        wrapped.signature.copy_(vectors)
        if not _agree(_vectors(autoencoder, probes), vectors):
            raise InputError("the autoencoder gives another vector for the same text each time; put it in eval mode")
        wrapped.attach(autoencoder)
        return wrapped

    @property
    def device(self) -> torch.device:
        return self.signature.device

    def attach(self, autoencoder: Autoencoder) -> None:
        check_same_space(autoencoder, self.config.probes, self.signature)
        with torch.no_grad():
            self._borrowed, self._like = (autoencoder,), autoencoder.encode(self.config.probes[:1])[:0]

    def _encode(self, texts: list[str]) -> Tensor:
        return _vectors(self._borrowed[0], texts).to(self.device)

    def _decode(self, z: Tensor, beam: int) -> list[str]:
        if beam != 1:
            raise InputError("beam search needs one of this library's autoencoders")
        like = self._like
        given = z.to(like) if isinstance(like, Tensor) else z.numpy(force=True).astype(np.asarray(like).dtype)
        texts = list(self._borrowed[0].decode(given))
        if len(texts) != len(z) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"the autoencoder's decode must give {len(z)} strings for {len(z)} vectors")
        return texts


def check_same_space(autoencoder: Autoencoder, probes: list[str], expected: Tensor) -> None:
    if not _agree(_vectors(autoencoder, probes), expected):
        raise InputError("this model was trained with another autoencoder: the one given encodes texts differently")


def _agree(found: Tensor, expected: Tensor) -> bool:
    found, expected = found.cpu(), expected.cpu()
    spread = (expected - expected.mean(0)).norm() + 1e-3 * expected.norm()
    return found.shape == expected.shape and bool((found - expected).norm() <= _TOLERANCE * spread)


@torch.no_grad()
def _vectors(autoencoder: Autoencoder, texts: list[str]) -> Tensor:
    if not all(callable(getattr(autoencoder, name, None)) for name in ("encode", "decode")):
        raise InputError(f"an autoencoder needs the methods encode and decode, got a {type(autoencoder).__name__}")
    given = autoencoder.encode(texts)
    vectors = given.detach().float().clone() if isinstance(given, Tensor) else torch.from_numpy(np.array(given, "f4"))
    check_shape("the result of the autoencoder's encode", vectors, len(texts), "size")
    return vectors
