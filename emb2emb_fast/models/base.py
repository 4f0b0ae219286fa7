"""What every model has: an autoencoder, and the words of its training text."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from emb2emb_fast.autoencoders.base import AutoencoderModule
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder
from emb2emb_fast.errors import InputError
from emb2emb_fast.models.config import ModelConfig
from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.text.batching import unpad
from emb2emb_fast.text.words import split_words, word_forms

_LEAST_SHARE_OF_GREEDY = 0.75  # of its words


class Model(nn.Module):
    """On its own, an autoencoder for other models to start from."""

    def __init__(self, config: ModelConfig, autoencoder: AutoencoderModule, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config = config
        self.autoencoder = autoencoder
        self.vocabulary = vocabulary

    @property
    def device(self) -> torch.device:
        return self.autoencoder.device

    @property
    def styles(self) -> list[str]:
        return []

    @property
    def reads_tokens(self) -> bool:
        """Whether the autoencoder uses the vocabulary's tokens."""
        return isinstance(self.autoencoder, TokenAutoencoder)

    @property
    def token_autoencoder(self) -> TokenAutoencoder:
        if not isinstance(self.autoencoder, TokenAutoencoder):
            raise InputError("this needs an autoencoder that this library trained")
        return self.autoencoder

    def tokens(self, passages: Sequence[Sequence[str]]) -> Tensor:
        return self.vocabulary.tokens(passages).to(self.device)

    def encode(self, texts: Sequence[str]) -> Tensor:
        """The vectors [B, d] of passages, however many tokens they come to."""
        if self.reads_tokens:
            return self.token_autoencoder.encode_tokens(self.tokens([word_forms(text) for text in texts]))
        return self.autoencoder.encode_leniently(texts)

    def decode(self, z: Tensor, beam: int = 1, banned: Sequence[str] = ()) -> list[list[str]]:
        """Each vector's words, as the autoencoder spells them.

        One of this library's writes none of the `banned` words that are a single token. The likeliest text of a vector
        that was moved far is often a stub or nothing, so a beam's text yields to a greedy one that is much longer.
        """
        greedy = self._decode(z, 1, banned)
        if beam == 1:
            return greedy
        both = zip(self._decode(z, beam, banned), greedy, strict=True)
        return [found if len(found) >= _LEAST_SHARE_OF_GREEDY * len(plain) else plain for found, plain in both]

    def _decode(self, z: Tensor, beam: int, banned: Sequence[str]) -> list[list[str]]:
        if not self.reads_tokens:
            texts = self.autoencoder.decode(z, beam)
            return [[text[word.start : word.end] for word in split_words(text)] for text in texts]
        autoencoder, tokenizer = self.token_autoencoder, self.vocabulary.tokenizer
        tokens = [pieces[0] for pieces in map(tokenizer.encode_word, banned) if len(pieces) == 1]
        batches = z.split(max(autoencoder.batch_size // beam, 1))
        rows = (row for batch in batches for row in unpad(*autoencoder.decode_tokens(batch, beam, tokens)))
        return [tokenizer.decode_words(row) for row in rows]
