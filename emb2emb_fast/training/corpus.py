"""Tokenized, labelled passages, served in batches of like length."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from emb2emb_fast.text.tokenizer import END, PAD
from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training.disk import TextStore, mapped
from emb2emb_fast.training.examples import Examples

_PER_ROW = ("ids", "starts", "lengths", "labels", "owners")


@dataclass(frozen=True)
class Corpus:
    store: TextStore
    tokens: Tensor  # every passage's tokens, each followed by END; on disk
    ids: Tensor  # in the store
    starts: Tensor
    lengths: Tensor  # END included
    labels: Tensor  # [N, A]
    owners: Tensor

    @classmethod
    def of(cls, examples: Examples, pieces: Callable[[str], Iterable[int]]) -> "Corpus":
        sizes = array("q")

        def rows() -> Iterator[bytes]:
            for text in examples.texts:
                row = array("i", [*(token for form in word_forms(text) for token in pieces(form)), END])
                sizes.append(len(row))
                yield row.tobytes()

        tokens, lengths = mapped(rows(), np.int32, examples.texts.folder), torch.frombuffer(sizes, dtype=torch.int64)
        ids, starts = torch.arange(len(lengths)), lengths.cumsum(0) - lengths
        return cls(examples.texts, tokens, ids, starts, lengths, examples.labels, examples.owners)

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, rows: Tensor | slice) -> "Corpus":
        return replace(self, **{name: getattr(self, name)[rows] for name in _PER_ROW})

    def labelled(self) -> "Corpus":
        return self.select(~self.labels.isnan().all(1))

    def documents(self) -> "Corpus":
        """Each owner's passages as one row of tokens."""
        counts = self.owners.unique_consecutive(return_counts=True)[1]
        first, last = self.select(counts.cumsum(0) - counts), self.select(counts.cumsum(0) - 1)
        return replace(first, lengths=last.starts + last.lengths - first.starts)

    def shuffled(self) -> "Corpus":
        """In random order, but with a few of every label at the front."""
        order = torch.randperm(len(self))
        front = torch.zeros(len(self), dtype=torch.bool)
        for column in self._strata()[order].T:
            for label in column.unique():
                front[(column == label).nonzero()[:4, 0]] = True
        return self.select(torch.cat([order[front], order[~front]]))

    def sample(self, most: float) -> "Corpus":
        return self.shuffled().select(slice(max(int(min(most, len(self))), 8)))

    def chunks(self, size: int) -> list["Corpus"]:
        return [self.select(slice(at, at + size)) for at in range(0, len(self), size)]

    def split(self, seed: int) -> tuple["Corpus", "Corpus"]:
        """Hold out one owner in twenty of each style, and at most 1,000, for validation."""
        whole = self.documents()
        whole = whole.select(torch.randperm(len(whole), generator=torch.Generator().manual_seed(seed)))
        strata = whole._strata()[:, 0]
        groups = [whole.owners[strata == label] for label in strata.unique()]
        owners = [group[: min(max(len(group) // 20, len(group) > 3), 1000)] for group in groups]
        held = torch.isin(self.owners, torch.cat(owners))
        # With next to no text, the training text itself has to do.
        return self.select(~held), self.select(held) if held.any() else self

    def texts(self, rows: Tensor | slice = slice(None)) -> list[str]:
        return [self.store[number] for number in self.ids[rows].tolist()]

    def padded(self, rows: Tensor | slice = slice(None)) -> Tensor:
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

    def _strata(self) -> Tensor:
        return self.labels.nan_to_num(-2).round()
