"""Byte-pair encoding of words, on the `tokenizers` library."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import regex
import tokenizers

from emb2emb_fast.text.words import word_forms

PAD, START, END, UNKNOWN, MASK = range(5)
_SPECIALS = ["<pad>", "<s>", "</s>", "<unk>", "<mask>"]
_WORD_START = "▁"
_NUMBER = regex.compile(r"\d+(?:[.,]\d+)*")
_NUMBER_PLACEHOLDER = "_num_"
PLACEHOLDERS = (_NUMBER_PLACEHOLDER, _SPECIALS[UNKNOWN])


class Tokenizer:
    """Maps words to token ids and back. A word's first piece is marked, so words stay apart."""

    def __init__(self, serialized: str) -> None:
        self.serialized = serialized
        self._bpe = tokenizers.Tokenizer.from_str(serialized)
        self.pieces = [self._bpe.id_to_token(i) or "" for i in range(self._bpe.get_vocab_size())]
        self.starts_word = [piece.startswith(_WORD_START) for piece in self.pieces]
        # A corpus that wrote its numbers as a placeholder has taught the model nothing of digits.
        self._hides_numbers = _WORD_START + _NUMBER_PLACEHOLDER in self.pieces
        self.encode_word = lru_cache(maxsize=1 << 15)(self._encode_word)

    @classmethod
    def train(cls, word_counts: Mapping[str, int], size: int) -> "Tokenizer":
        """Learn at most `size` pieces from the words of a text."""
        bpe = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token=_SPECIALS[UNKNOWN], fuse_unk=True))
        bpe.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(_WORD_START)
        bpe.decoder = tokenizers.decoders.Metaspace(_WORD_START)
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=size, special_tokens=_SPECIALS, limit_alphabet=size // 2, show_progress=False
        )
        runs = ((word, min(count - at, 1000)) for word, count in word_counts.items() for at in range(0, count, 1000))
        bpe.train_from_iterator((" ".join([word] * count) for word, count in runs), trainer)
        return cls(bpe.to_str())

    def __reduce__(self) -> tuple[type["Tokenizer"], tuple[str]]:
        return type(self), (self.serialized,)

    def __len__(self) -> int:
        return len(self.pieces)

    def _encode_word(self, form: str) -> tuple[int, ...]:
        if self._hides_numbers and _NUMBER.fullmatch(form):
            form = _NUMBER_PLACEHOLDER
        return tuple(token.id for token in self._bpe.model.tokenize(_WORD_START + form))

    def encode_words(self, forms: Iterable[str]) -> list[int]:
        return [token for form in forms for token in self.encode_word(form)]

    def encode(self, text: str) -> list[int]:
        return self.encode_words(word_forms(text))

    def decode_words(self, ids: Iterable[int]) -> list[str]:
        pieces = (self.pieces[i] for i in ids if i == UNKNOWN or i > MASK)
        return "".join(pieces).replace(_WORD_START, " ").split()

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self.decode_words(ids))
