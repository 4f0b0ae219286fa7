"""Tokenized, labelled sentences, served in batches of like length."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from emb2emb_fast.text.tokenizer import END, PAD


@dataclass(frozen=True)
class Corpus:
    tokens: Tensor  # every sentence's tokens, each followed by END
    starts: Tensor
    lengths: Tensor  # END included
    styles: Tensor

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]], styles: Sequence[int]) -> "Corpus":
        flat = np.fromiter(chain.from_iterable((*sentence, END) for sentence in sentences), np.int32)
        lengths = torch.tensor([len(sentence) + 1 for sentence in sentences])
        return cls(torch.from_numpy(flat), lengths.cumsum(0) - lengths, lengths, torch.tensor(styles))

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, rows: Tensor) -> "Corpus":
        return Corpus(self.tokens, self.starts[rows], self.lengths[rows], self.styles[rows])

    def sample(self, most: float) -> "Corpus":
        """About `most` sentences at random, and some of every style."""
        order, share = torch.randperm(len(self)), most / len(self)
        groups = [order[self.styles[order] == style] for style in self.styles.unique()]
        return self.select(torch.cat([rows[: max(int(share * len(rows)), 4)] for rows in groups]))

    def split(self, seed: int) -> tuple["Corpus", "Corpus"]:
        """Hold out one sentence in twenty of each style, and at most 1,000, for validation."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        held = torch.zeros(len(self), dtype=torch.bool)
        for style in self.styles.unique():
            rows = order[self.styles[order] == style]
            held[rows[: min(max(len(rows) // 20, 1), 1000)]] = True
        return self.select(~held), self.select(held)

    def padded(self, rows: Tensor) -> Tensor:
        lengths = self.lengths[rows, None]
        positions = torch.arange(int(lengths.max()))
        index = self.starts[rows, None] + torch.minimum(positions, lengths - 1)
        return self.tokens[index].long().masked_fill(positions >= lengths, PAD)

    def batches(self, tokens: int) -> list[Tensor]:
        """One epoch of row numbers in random order, about `tokens` tokens to a batch."""
        order = (self.lengths + torch.rand(len(self))).argsort()
        sizes = (self.lengths[order].cumsum(0) // tokens).unique_consecutive(return_counts=True)[1]
        groups = order.split(sizes.tolist())
        return [groups[i] for i in torch.randperm(len(groups)).tolist()]

    def token_counts(self, vocabulary: int) -> Tensor:
        return self.tokens.bincount(minlength=vocabulary)

    def style_weights(self) -> Tensor:
        """A loss weight for each style, so that a rare style counts as much as a common one."""
        counts = self.styles.bincount()
        return len(self) / (len(counts) * counts)
