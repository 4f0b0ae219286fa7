"""The words of a model's training text, and the tokens that stand for them."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor

from emb2emb_fast.text.batching import pad
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.tokenizer import MASK, PLACEHOLDERS, Tokenizer
from emb2emb_fast.text.words import is_plain

_WRITABLE_WORDS = 1536  # the commonest words; the rest would slow each step of the search and seldom win
_KNOWN_PIECES = 16
_UNKNOWN_PIECES = 4  # enough to tell the networks that something strange stands here


class Vocabulary:
    """`tokenizer` is the autoencoder's if that is one of this library's. Otherwise only the text classifier uses it."""

    def __init__(self, tokenizer: Tokenizer, word_counts: Mapping[str, int]) -> None:
        self.tokenizer = tokenizer
        self.words = Frequencies(word_counts)

    def __len__(self) -> int:
        """The number of tokens."""
        return len(self.tokenizer)

    def pieces(self, form: str) -> tuple[int, ...]:
        """The tokens that stand for a word. A very long one, such as a link, is read only in part."""
        return self.tokenizer.encode_word(form)[: _KNOWN_PIECES if form in self.words.counts else _UNKNOWN_PIECES]

    def tokens(self, passages: Sequence[Sequence[str]]) -> Tensor:
        """Padded tokens [B, T] on the processor."""
        return pad([[token for form in forms for token in self.pieces(form)] for forms in passages])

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

    @cached_property
    def token_words(self) -> list[str]:
        """Each token, read as a word."""
        return [self.tokenizer.decode([token]) for token in range(len(self))]

    @cached_property
    def token_surprisal(self) -> Tensor:
        values = [self.words.surprisal(word) if word else 0.0 for word in self.token_words]
        return torch.tensor(values, dtype=torch.float32, device="cpu")

    @cached_property
    def writable(self) -> dict[str, int]:
        """The words that an edit may write, each of them one token, so that it cannot invent a spelling."""
        counts = self.words.counts
        words: dict[str, int] = {}
        for form in sorted(counts, key=lambda form: (-counts[form], form)):
            if is_plain(form) and len(tokens := self.tokenizer.encode_word(form)) == 1 and tokens[0] > MASK:
                words[form] = tokens[0]
                if len(words) == _WRITABLE_WORDS:
                    break
        return words
