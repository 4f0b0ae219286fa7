"""A model trained on pairs: supervised Emb2Emb, or one of its sequence-to-sequence baselines."""

import torch
from torch import Tensor, nn

from emb2emb_fast.autoencoders.base import AutoencoderModule
from emb2emb_fast.latent.classifiers import new_discriminator
from emb2emb_fast.latent.mappings import new_mapping
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import PairConfig
from emb2emb_fast.models.text_classifier import TextClassifier
from emb2emb_fast.models.vocabulary import Vocabulary


class PairModel(Model):
    """The baselines are this alone."""

    config: PairConfig

    def __init__(self, config: PairConfig, autoencoder: AutoencoderModule, vocabulary: Vocabulary) -> None:
        super().__init__(config, autoencoder, vocabulary)
        mapping = config.components.mapping
        is_mapped = config.system not in ("s2s-scratch", "s2s-pretrain")
        size = autoencoder.latent_size
        self.mapping = new_mapping(mapping.kind, mapping.layers, size) if is_mapped else nn.Identity()
        self.text_classifier: TextClassifier | None = None
        if sizes := config.components.text_classifier:
            self.text_classifier = TextClassifier(len(vocabulary), [2], sizes.embedding_size, sizes.filters)

    def move(self, z: Tensor, scale: float) -> Tensor:
        return z + scale * (self.mapping(z) - z)


class Emb2EmbModel(PairModel):
    """Its mapping was trained on the vectors of a frozen autoencoder, against a discriminator."""

    mean_offset: Tensor  # [d]

    def __init__(self, config: PairConfig, autoencoder: AutoencoderModule, vocabulary: Vocabulary) -> None:
        super().__init__(config, autoencoder, vocabulary)
        self.discriminator = new_discriminator(autoencoder.latent_size)
        self.register_buffer("mean_offset", torch.zeros(autoencoder.latent_size))
