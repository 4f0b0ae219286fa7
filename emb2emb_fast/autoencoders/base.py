"""What every autoencoder offers, and what those that live in a model folder add."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.mappings import MAX_LATENT_SIZE, MAX_LAYERS
from emb2emb_fast.ops.beam_search import MAX_BEAM
from emb2emb_fast.ops.checks import check_count, check_floating, check_shape
from emb2emb_fast.ops.lstm_layout import MAX_TOKENS
from emb2emb_fast.text.limits import check_texts

_LIMITS = {"layers": MAX_LAYERS, "max_tokens": MAX_TOKENS}


class Autoencoder(Protocol):
    """All that training and rewriting need. `encode` must give the same vector for the same text."""

    def encode(self, texts: list[str]) -> Any:
        """A tensor or a NumPy array [B, d]."""

    def decode(self, z: Any) -> Sequence[str]:
        """One text for each row of `z`, which is of the kind that `encode` gives."""


@dataclass(frozen=True)
class AutoencoderConfig:
    """The sizes of one kind of autoencoder, as config.json holds them."""

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is int:
                check_count(field.name, getattr(self, field.name), _LIMITS.get(field.name, MAX_LATENT_SIZE))
        check_count("the latent size", self.latent_size, MAX_LATENT_SIZE)

    @property
    def latent_size(self) -> int:
        raise NotImplementedError


class AutoencoderModule(nn.Module):
    """Checks the arguments of `encode` and `decode`, and cuts them into batches."""

    batch_size: ClassVar[int] = 256
    tokenizer_json: str | None = None  # of a tokenizer that is not this library's

    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__()
        self.config = config

    @property
    def latent_size(self) -> int:
        return self.config.latent_size

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def encode(self, texts: Sequence[str]) -> Tensor:
        """One vector [B, d] for each text, without gradients."""
        for number, text in enumerate(texts := check_texts(texts)):
            count, most = self._count_tokens(text)
            if count > most:
                raise InputError(f"text {number} has {count:,} tokens, but one vector holds at most {most}")
        return self.encode_leniently(texts)

    @torch.no_grad()
    def encode_leniently(self, texts: Sequence[str]) -> Tensor:
        """As `encode`, also for a text that is too long to be decoded again."""
        size = self.batch_size
        parts = [self._encode(list(texts[at : at + size])) for at in range(0, len(texts), size)]
        return torch.cat(parts) if parts else torch.empty(0, self.latent_size, device=self.device)

    @torch.no_grad()
    def decode(self, z: Any, beam: int = 1) -> list[str]:
        """The text of each vector: greedy, or by a beam search if `beam` is more than 1."""
        z = torch.as_tensor(z)
        check_floating("z", z)
        check_shape("z", z, "rows", self.latent_size)
        check_count("beam", beam, MAX_BEAM)
        parts = z.to(self.device).split(max(self.batch_size // beam, 1))
        return [text for part in parts if len(part) for text in self._decode(part, beam)]

    def _encode(self, texts: list[str]) -> Tensor:
        raise NotImplementedError

    def _decode(self, z: Tensor, beam: int) -> list[str]:
        raise NotImplementedError

    def _count_tokens(self, text: str) -> tuple[int, int]:
        """How many the text has, and how many one vector holds."""
        return 0, 0
