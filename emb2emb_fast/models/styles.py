"""Models that rewrite between styles, trained without pairs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from emb2emb_fast.autoencoders.base import AutoencoderModule
from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder
from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.classifiers import new_classifier, new_discriminator
from emb2emb_fast.latent.mappings import new_mapping
from emb2emb_fast.models.aspects import Aspects
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import StyleConfig
from emb2emb_fast.models.language_model import LanguageModel
from emb2emb_fast.models.text_classifier import TextClassifier
from emb2emb_fast.models.vocabulary import Vocabulary


class StyleModel(Model):
    config: StyleConfig
    mean_offsets: Tensor  # [styles, d]

    def __init__(self, config: StyleConfig, autoencoder: AutoencoderModule, vocabulary: Vocabulary) -> None:
        super().__init__(config, autoencoder, vocabulary)
        self.aspects = Aspects(config.aspects)
        size, parts = autoencoder.latent_size, config.components
        self.classifier = new_classifier(size, len(self.aspects.logit_styles), parts.classifier.kind == "funnel")
        self.discriminator = new_discriminator(size)
        # One into each style.
        self.mappings = nn.ModuleList(new_mapping(parts.mapping.kind, parts.mapping.layers, size) for _ in self.styles)
        self.register_buffer("mean_offsets", torch.zeros(len(self.styles), size))
        self.text_classifier = TextClassifier(
            len(vocabulary), self.aspects.sizes, parts.text_classifier.embedding_size, parts.text_classifier.filters
        )

    @property
    def styles(self) -> list[str]:
        return self.aspects.styles

    def style_odds(self, passages: Sequence[Sequence[str]]) -> Tensor:
        """The text classifier's log-odds [N, styles] that each passage has each style, on the processor."""
        return self.text_classifier(self.tokens(passages)).float().cpu()

    def odds_of_decoded(self, passages: Sequence[Sequence[str]], source_lengths: Sequence[int]) -> Tensor:
        """As `style_odds`, for a decoder's words. One that fell silent or into a loop convinces nobody."""
        sound = [0 < len(words) <= 1.5 * own + 4 for words, own in zip(passages, source_lengths, strict=True)]
        odds = self.style_odds([[word.lower() for word in words] for words in passages])
        return odds.where(odds.new_tensor(sound, dtype=torch.bool)[:, None], -torch.inf)


class FillingModel(StyleModel):
    """One whose decoder can also fill a blank in each style, and that can score the result's fluency."""

    autoencoder: LSTMAutoencoder

    def __init__(self, config: StyleConfig, autoencoder: AutoencoderModule, vocabulary: Vocabulary) -> None:
        sizes = config.components.language_model
        if sizes is None or not isinstance(autoencoder, LSTMAutoencoder):
            raise InputError("filling blanks needs a language model and a one-layer LSTM autoencoder")
        super().__init__(config, autoencoder, vocabulary)
        styles = len(self.styles)
        self.fill_offsets = nn.Embedding.from_pretrained(torch.zeros(styles, autoencoder.latent_size), freeze=False)
        self.language_model = LanguageModel(len(vocabulary), styles, sizes.embedding_size, sizes.hidden_size)

    def move_for_filling(self, z: Tensor, style: int, scale: float) -> Tensor:
        """Only what sets the style's offset apart from its aspect's is scaled. The rest says "fill a blank"."""
        shared = self.fill_offsets.weight[self.aspects.spans[self.aspects.aspect_of[style]]].mean(0)
        return z + shared + scale * (self.fill_offsets.weight[style] - shared)
