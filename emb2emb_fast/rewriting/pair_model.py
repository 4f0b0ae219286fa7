"""A model trained on pairs: supervised Emb2Emb, or one of its sequence-to-sequence baselines."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.classifiers import new_discriminator
from emb2emb_fast.latent.mappings import new_mapping
from emb2emb_fast.rewriting.model import Model, ModelConfig

SYSTEMS = ("emb2emb", "s2s-scratch", "s2s-pretrain", "s2s-mlp", "s2s-freeze")


def check_system(system: str) -> None:
    if system not in SYSTEMS:
        raise InputError(f"unknown system {system!r}; choose from {', '.join(SYSTEMS)}")


@dataclass(kw_only=True)
class PairConfig(ModelConfig):
    kind = "pairs"

    system: str
    mapping: tuple[str, int] = ("offsetnet", 1)  # kind and layers
    edit_cost: float = 1.0  # for guided decoding, in nats

    def __post_init__(self) -> None:
        super().__post_init__()
        check_system(self.system)
        if not 0 <= self.edit_cost < 1e6:
            raise InputError(f"edit_cost must be a small positive number, got {self.edit_cost}")


class PairModel(Model):
    mean_offset: Tensor

    def __init__(self, config: PairConfig, *shared: Any) -> None:
        super().__init__(config, *shared)
        size, mapped = config.autoencoder.latent_size, config.system not in ("s2s-scratch", "s2s-pretrain")
        self.mapping = new_mapping(*config.mapping, size) if mapped else nn.Identity()
        if config.system == "emb2emb":
            self.discriminator = new_discriminator(size)
            self.register_buffer("mean_offset", torch.zeros(size))

    @property
    def methods(self) -> tuple[str, ...]:
        return ("auto", "offset", "mean-offset") if self.config.system == "emb2emb" else ("auto",)

    def move(self, z: Tensor, method: str, scale: float) -> Tensor:
        return z + scale * (self.mean_offset if method == "mean-offset" else self.mapping(z) - z)
