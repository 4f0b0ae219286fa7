"""Models that rewrite between styles."""

from collections.abc import Sequence
from functools import cached_property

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
from emb2emb_fast.models.rater import Rater
from emb2emb_fast.models.text_classifier import TextClassifier
from emb2emb_fast.models.transducer import Transducer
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


class TransducerModel(FillingModel):
    """One that pairs have also taught to edit, and that can rate a rewrite."""

    def __init__(self, config: StyleConfig, autoencoder: AutoencoderModule, vocabulary: Vocabulary) -> None:
        super().__init__(config, autoencoder, vocabulary)
        if (sizes := config.components.transducer) is None or len(config.aspects) > 1:
            raise InputError("a transducer needs its sizes, and styles of one aspect")
        self.own_words = {form: place for place, form in enumerate(sizes.words.split(), 1)}
        widths = [network.embedding.embedding_dim for network in self._embedded()]
        self.transducer = Transducer(sizes, sum(widths) + 1, len(self.styles), widths[0])
        self.rater = Rater()

    def embeddings(self) -> list[Tensor]:
        """Each frozen network's, at a spread of about a half."""
        tables = (network.embedding.weight.detach() for network in self._embedded())
        return [table / (2 * table.std()) for table in tables]

    @cached_property
    def own_embeddings(self) -> Tensor:
        """In the language model: zeros for any other word, and then the mean piece of each of the transducer's own."""
        table = self.language_model.embedding.weight.detach()
        means = [table[list(self.vocabulary.pieces(form))].mean(0) for form in self.own_words]
        return torch.stack([torch.zeros_like(table[0]), *means])

    def fit(self, context: Tensor, tokens: Tensor) -> Tensor:
        """The language model's log probability of each token, after features that it gave."""
        return (context * self.language_model.embedding(tokens)).sum(-1) + self.language_model.output_bias[tokens]

    def _embedded(self) -> tuple[LanguageModel, LSTMAutoencoder, TextClassifier]:
        return self.language_model, self.autoencoder, self.text_classifier
