"""Every network of one trained model, and the sizes that they are built from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder, LSTMConfig
from emb2emb_fast.latent.classifiers import new_classifier, new_discriminator
from emb2emb_fast.latent.mappings import OffsetNet
from emb2emb_fast.rewriting.critic import Critic
from emb2emb_fast.rewriting.language_model import LanguageModel
from emb2emb_fast.text.batching import pad
from emb2emb_fast.text.spelling import is_plain
from emb2emb_fast.text.tokenizer import MASK, Tokenizer

MOVES = ("offset", "mean-offset", "fgim", "offset+fgim")
MAX_PASSAGE_WORDS = 40

_WRITABLE_WORDS = 1536  # the commonest words; the rest would slow each step of the search and seldom win
_KNOWN_PIECES = 16
_UNKNOWN_PIECES = 4  # enough to tell the networks that something strange stands here


@dataclass
class ModelConfig:
    styles: list[str]
    autoencoder: LSTMConfig
    language_model: tuple[int, int]  # embedding and hidden size
    critic: tuple[int, int]  # embedding size and filters
    passage_words: int  # longer sentences are edited in parts
    fills_blanks: bool  # whether the autoencoder was trained on masked spans
    taught: bool  # whether the autoencoder saw style labels as it learned to fill blanks
    multipliers: dict[str, float] = field(default_factory=dict)  # how far each plain method moves at strength 1
    training: dict[str, Any] = field(default_factory=dict)  # a record for people; nothing reads it


class Model(nn.Module):
    mean_offsets: Tensor

    def __init__(self, config: ModelConfig, tokenizer: Tokenizer, word_counts: Mapping[str, int]) -> None:
        super().__init__()
        self.config, self.tokenizer, self.word_counts = config, tokenizer, word_counts
        size, styles = config.autoencoder.latent_size, len(config.styles)
        self.autoencoder = LSTMAutoencoder(config.autoencoder, tokenizer)
        self.classifier = new_classifier(size, styles)
        self.discriminator = new_discriminator(size)
        self.mappings = nn.ModuleList(OffsetNet(size) for _ in range(styles))  # one into each style
        self.register_buffer("mean_offsets", torch.zeros(styles, size))
        self.fill_offsets = nn.Embedding.from_pretrained(torch.zeros(styles, size), freeze=False)
        self.critic = Critic(len(tokenizer), styles, *config.critic)
        self.language_model = LanguageModel(len(tokenizer), styles, *config.language_model)
        self._log_total = math.log(sum(word_counts.values()) + 1)

    @property
    def device(self) -> torch.device:
        return self.mean_offsets.device

    def move_for_filling(self, z: Tensor, style: int, scale: float) -> Tensor:
        """Only what sets the style's offset apart is scaled. The part that all share says "fill a blank"."""
        shared = self.fill_offsets.weight.mean(0)
        return z + shared + scale * (self.fill_offsets.weight[style] - shared)

    def pieces(self, form: str) -> tuple[int, ...]:
        """The tokens that stand for a word. A very long one, such as a link, is read only in part."""
        return self.tokenizer.encode_word(form)[: _KNOWN_PIECES if form in self.word_counts else _UNKNOWN_PIECES]

    def tokens(self, passages: Sequence[Sequence[str]]) -> Tensor:
        return pad([[token for form in forms for token in self.pieces(form)] for forms in passages]).to(self.device)

    def style_odds(self, passages: Sequence[Sequence[str]], style: int) -> list[float]:
        """The critic's log-odds that each passage has the style."""
        return self.critic(self.tokens(passages))[:, style].tolist()

    def surprisal(self, form: str) -> float:
        """Minus the log of a word's frequency in the training text."""
        return self._log_total - math.log(self.word_counts.get(form, 1))

    @cached_property
    def token_surprisal(self) -> Tensor:
        words = (self.tokenizer.decode([token]) for token in range(len(self.tokenizer)))
        return torch.tensor([self.surprisal(word) if word else 0.0 for word in words], dtype=torch.float32)

    @cached_property
    def writable_words(self) -> dict[str, int]:
        """The words that an edit may write, each of them one token, so that it cannot invent a spelling."""
        words: dict[str, int] = {}
        for form in sorted(self.word_counts, key=lambda form: (-self.word_counts[form], form)):
            if is_plain(form) and len(tokens := self.tokenizer.encode_word(form)) == 1 and tokens[0] > MASK:
                words[form] = tokens[0]
                if len(words) == _WRITABLE_WORDS:
                    break
        return words

    @property
    def writable(self) -> Tensor:
        return torch.tensor(list(self.writable_words.values()), dtype=torch.int64, device=self.device)
