"""A model that rewrites between styles, trained without pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.classifiers import new_classifier, new_discriminator
from emb2emb_fast.latent.mappings import new_mapping
from emb2emb_fast.rewriting.aspects import Aspect, Aspects
from emb2emb_fast.rewriting.critic import Critic
from emb2emb_fast.rewriting.language_model import LanguageModel
from emb2emb_fast.rewriting.model import Model, ModelConfig

MOVES = ("offset", "mean-offset", "fgim", "offset+fgim")


@dataclass(kw_only=True)
class StyleConfig(ModelConfig):
    kind = "styles"

    aspects: list[Aspect]
    critic: tuple[int, int]  # embedding size and filters
    language_model: tuple[int, int] | None  # embedding and hidden size; only blank and fill needs one
    mapping: tuple[str, int] = ("offsetnet", 1)  # kind and layers
    wang: bool = False  # Wang et al.'s classifier and FGIM, in place of Mai et al.'s
    best_move: str = "offset"  # what `auto` uses where it cannot fill blanks

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.best_move not in MOVES:
            raise InputError(f"best_move must be one of {', '.join(MOVES)}")
        self.aspects = [Aspect(**aspect) if isinstance(aspect, dict) else aspect for aspect in self.aspects]


class StyleModel(Model):
    mean_offsets: Tensor

    def __init__(self, config: StyleConfig, *shared: Any) -> None:
        super().__init__(config, *shared)
        self.aspects = Aspects(config.aspects)
        size, styles, vocabulary = config.autoencoder.latent_size, len(self.styles), len(self.tokenizer)
        self.classifier = new_classifier(size, len(self.aspects.logit_styles), config.wang)
        self.discriminator = new_discriminator(size)
        self.mappings = nn.ModuleList(new_mapping(*config.mapping, size) for _ in range(styles))  # one into each style
        self.register_buffer("mean_offsets", torch.zeros(styles, size))
        self.critic = Critic(vocabulary, self.aspects.sizes, *config.critic)
        if config.language_model:
            self.fill_offsets = nn.Embedding.from_pretrained(torch.zeros(styles, size), freeze=False)
            self.language_model = LanguageModel(vocabulary, styles, *config.language_model)

    @property
    def styles(self) -> list[str]:
        return self.aspects.styles

    @property
    def methods(self) -> tuple[str, ...]:
        return "auto", *MOVES

    def move_for_filling(self, z: Tensor, style: int, scale: float) -> Tensor:
        """Only what sets the style's offset apart from its aspect's is scaled. The rest says "fill a blank"."""
        shared = self.fill_offsets.weight[self.aspects.spans[self.aspects.aspect_of[style]]].mean(0)
        return z + shared + scale * (self.fill_offsets.weight[style] - shared)

    def odds_of_decoded(self, passages: Sequence[Sequence[str]], source_lengths: Sequence[int]) -> Tensor:
        """As `style_odds`, on the CPU. A decoder that fell silent or into a loop convinces nobody."""
        sound = [0 < len(words) <= 1.5 * own + 4 for words, own in zip(passages, source_lengths, strict=True)]
        return self.style_odds(passages).cpu().where(torch.tensor(sound)[:, None], -torch.inf)

    def style_odds(self, passages: Sequence[Sequence[str]]) -> Tensor:
        """The critic's log-odds [N, S] that each passage has each style."""
        return self.critic(self.tokens([[word.lower() for word in words] for words in passages]))
