"""A small network that edits a passage word by word, as its pairs did: it copies a word, drops it, or writes one.

It is only a mapping. What it knows of the language comes from a model's frozen embeddings, text classifier and
language model, so some thousands of pairs can teach it.

Shapes: B passages of T words, with their end marks; S steps; N hypotheses; W words in a table.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.lstm import new_lstm
from emb2emb_fast.models.config import TransducerConfig

COPY, DROP, WRITE = range(3)  # in one edit, the drops come first
CUES = 5

_DROPOUT = 0.25
_FORGOTTEN_SHARE = 0.15  # of the words' own vectors in training, so that it can read a word that has none


class Words(NamedTuple):
    """What the frozen networks say of each of W words."""

    features: Tensor  # [W, F]; the language model's embedding comes first
    own: Tensor  # [W]: its place among the transducer's words, from 1; 0 if it has none
    first_piece: Tensor  # [W]
    last_piece: Tensor  # [W]


class Sources(NamedTuple):
    words: Tensor  # [B, T]: places in a table of `Words`
    lengths: Tensor  # [B]
    cues: Tensor  # [B, T, CUES]: how each word stands toward the target
    styles: Tensor  # [B]: the targets


class Encoded(NamedTuple):
    """Each [B, T, ...]: what a step takes from the word that it points at."""

    for_decoder: Tensor
    for_head: Tensor
    before: Tensor  # a running sum, whose differences describe the words that an edit has dropped
    drop_logits: Tensor  # [B, T]: from the source alone, whether the word must go


class Transducer(nn.Module):
    def __init__(self, config: TransducerConfig, features: int, styles: int, context_size: int) -> None:
        """`context_size` is the width of the language model's embedding, and of its features."""
        super().__init__()
        count, word_size, head_size = len(config.words.split()) + 1, config.word_size, config.head_size
        self.context_size = context_size
        self.own = nn.Embedding(count, config.own_size)
        nn.init.normal_(self.own.weight, std=0.1)
        self.word = nn.Linear(features + config.own_size, word_size)
        self.cue = nn.Linear(CUES, word_size)
        self.style = nn.Parameter(torch.zeros(styles, word_size))
        self.rightward = new_lstm(word_size, config.encoder_size)
        self.leftward = new_lstm(word_size, config.encoder_size)
        self._parts = [word_size, head_size, 1]
        self.from_states = nn.Linear(2 * config.encoder_size, sum(self._parts))
        self.dropped = nn.Linear(word_size, head_size, bias=False)

        self.action = nn.Parameter(torch.zeros(3, word_size))
        self.decoder = new_lstm(word_size, config.decoder_size)
        self.head = nn.Linear(config.decoder_size + context_size + 1, head_size)
        self.actions = nn.Linear(head_size, 3)
        self.query = nn.Linear(head_size, context_size + config.own_size)
        self.context_weight = nn.Parameter(torch.full((1,), 0.5))
        self.word_bias = nn.Parameter(torch.zeros(count))
        self.dropout = nn.Dropout(_DROPOUT)

    def vectors(self, words: Words, places: Tensor) -> Tensor:
        """[..., word size], for places in the table."""
        own = words.own[places]
        if self.training:
            own = own * (torch.rand(own.shape, device=own.device) > _FORGOTTEN_SHARE)
        return self.word(torch.cat([words.features[places], 3 * self.own(own)], -1))

    def encode(self, words: Words, sources: Sources) -> Encoded:
        vectors = self.vectors(words, sources.words) + self.cue(sources.cues) + self.style[sources.styles, None]
        vectors = self.dropout(vectors)
        at = torch.arange(vectors.shape[1], device=vectors.device)
        mirror = (sources.lengths[:, None] - 1 - at).clamp(min=0)[..., None]
        leftward = self.leftward(vectors.take_along_dim(mirror, 1))[0].take_along_dim(mirror, 1)
        states = self.dropout(torch.cat([self.rightward(vectors)[0], leftward], 2))
        for_decoder, for_head, drop_logits = self.from_states(states).split(self._parts, 2)
        dropped = self.dropped(vectors)
        return Encoded(for_decoder, for_head, dropped.cumsum(1) - dropped, drop_logits[..., 0])

    def decoder_input(self, action: Tensor, vector: Tensor, pointed: Tensor) -> Tensor:
        """From the last action, the vector of the word that it took, and `for_decoder` of the next word."""
        return self.dropout(F.embedding(action, self.action) + vector) + pointed

    def hidden(
        self, state: Tensor, context: Tensor, fit: Tensor, pointed: Tensor, dropped: Tensor, count: Tensor
    ) -> Tensor:
        """What decides a step.

        It comes from the decoder's `state`, the language model's `context` of what has been written and its logit
        that the next word `fit`s there, that word's `for_head`, and the sum of the `count` words just `dropped`.
        """
        inputs = self.dropout(torch.cat([state, 0.5 * context], -1))
        own = self.head(torch.cat([inputs, 0.25 * fit[..., None] + 1.5], -1))
        return self.dropout(F.gelu(own + pointed + dropped * count.clamp(min=1).rsqrt()[..., None]))

    def word_logits(self, hidden: Tensor, context: Tensor, embeddings: Tensor) -> Tensor:
        """Of any other word, and then of each of its own, which have these `embeddings` in the language model."""
        shared, own = self.query(hidden).tensor_split([self.context_size], -1)
        query = torch.cat([shared + self.context_weight * context, own], -1)
        return F.linear(query, torch.cat([embeddings, self.own.weight], 1), self.word_bias)
