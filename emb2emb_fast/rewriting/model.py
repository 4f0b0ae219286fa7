"""What every model has: an autoencoder, and the words of its training text."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from emb2emb_fast.autoencoders.base import AutoencoderConfig, AutoencoderModule
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder
from emb2emb_fast.ops.checks import check_count
from emb2emb_fast.text.batching import pad
from emb2emb_fast.text.spelling import is_plain
from emb2emb_fast.text.tokenizer import MASK, PLACEHOLDERS, Tokenizer
from emb2emb_fast.text.words import split_words, word_forms

MAX_PASSAGE_WORDS = 80

_WRITABLE_WORDS = 1536  # the commonest words; the rest would slow each step of the search and seldom win
_KNOWN_PIECES = 16
_UNKNOWN_PIECES = 4  # enough to tell the networks that something strange stands here


@dataclass(kw_only=True)
class ModelConfig:
    kind: ClassVar[str] = "autoencoder"

    autoencoder: AutoencoderConfig
    passage_words: int  # longer sentences are edited in parts
    fills_blanks: bool = False  # whether the autoencoder was trained on masked spans
    taught: bool = False  # whether it saw style labels as it learned to fill them
    multipliers: dict[str, float] = field(default_factory=dict)  # how far each method moves at strength 1
    training: dict[str, Any] = field(default_factory=dict)  # a record for people; no result depends on it

    def __post_init__(self) -> None:
        check_count("passage_words", self.passage_words, MAX_PASSAGE_WORDS)
        self.training = dict(self.training)


class Model(nn.Module):
    """On its own, an autoencoder for other models to start from.

    `tokenizer` is the autoencoder's if that is one of this library's. Otherwise only the critic uses it.
    """

    def __init__(
        self, config: ModelConfig, autoencoder: AutoencoderModule, tokenizer: Tokenizer, word_counts: Mapping[str, int]
    ) -> None:
        super().__init__()
        self.config: Any = config
        self.autoencoder: Any = autoencoder
        self.tokenizer, self.word_counts = tokenizer, word_counts
        self._log_total = math.log(sum(word_counts.values()) + 1)

    @property
    def device(self) -> torch.device:
        return self.autoencoder.device

    @property
    def styles(self) -> list[str]:
        return []

    @property
    def methods(self) -> tuple[str, ...]:
        return ()

    @property
    def reads_tokens(self) -> bool:
        return isinstance(self.autoencoder, TokenAutoencoder)

    def pieces(self, form: str) -> tuple[int, ...]:
        """The tokens that stand for a word. A very long one, such as a link, is read only in part."""
        return self.tokenizer.encode_word(form)[: _KNOWN_PIECES if form in self.word_counts else _UNKNOWN_PIECES]

    def tokens(self, passages: Sequence[Sequence[str]]) -> Tensor:
        return pad([[token for form in forms for token in self.pieces(form)] for forms in passages]).to(self.device)

    def encode(self, texts: Sequence[str]) -> Tensor:
        """The vectors of passages, however many tokens they come to."""
        if self.reads_tokens:
            return self.autoencoder.encode_tokens(self.tokens([word_forms(text) for text in texts]))
        return self.autoencoder.encode_leniently(texts)

    def decode(self, z: Tensor, beam: int = 1) -> list[list[str]]:
        """Each vector's words, as the autoencoder spells them."""
        texts = self.autoencoder.decode(z, beam)
        if self.reads_tokens:
            return [text.split() for text in texts]
        return [[text[word.start : word.end] for word in split_words(text)] for text in texts]

    def restore_words(self, source: Sequence[str], decoded: Sequence[str]) -> list[str]:
        """Put the source's words back where the decoder wrote what it sees of them, such as a number's placeholder.

        A placeholder that stands for no word of the source is dropped.
        """
        originals: dict[str, list[str]] = {}
        for form in source:
            originals.setdefault(self.tokenizer.decode(self.pieces(form)), []).append(form)
        words = []
        for word in decoded:
            if originals.get(word):
                words.append(originals[word].pop(0))
            elif not any(placeholder in word for placeholder in PLACEHOLDERS):
                words.append(word)
        return words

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
