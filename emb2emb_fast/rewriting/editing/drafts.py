"""Versions of many passages as padded rows of word ids, and the cuts and joins that make new ones."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.text.tokenizer import PAD


class Drafts(NamedTuple):
    words: Tensor  # [N, T] ids in a Lexicon; each row closes with its source's end mark
    owners: Tensor  # [N]: the number of the source

    def select(self, rows: Tensor) -> "Drafts":
        return Drafts(self.words[rows], self.owners[rows])

    def lengths(self) -> Tensor:
        return (self.words != PAD).sum(1)

    def splice(self, start: Tensor, stop: Tensor, fills: Tensor, sizes: Tensor) -> "Drafts":
        """Replace each row's words from `start` to `stop` with the first `sizes` of its `fills`."""
        width, lengths = self.words.shape[1], self.lengths() - (stop - start) + sizes
        at = torch.arange(int(lengths.max()) if len(lengths) else 1, device=lengths.device)
        start, stop, sizes = start[:, None], stop[:, None], sizes[:, None]
        # Indexes a row, followed by its fill and then by one cell of padding.
        index = at.where(at < start, (at + (width - start)).where(at < start + sizes, at + (stop - start - sizes)))
        index = index.masked_fill(at >= lengths[:, None], width + fills.shape[1])
        return Drafts(F.pad(torch.cat([self.words, fills], 1), (0, 1), value=PAD).gather(1, index), self.owners)


def join(parts: Sequence[Drafts]) -> Drafts:
    width = max(part.words.shape[1] for part in parts)
    words = [F.pad(part.words, (0, width - part.words.shape[1]), value=PAD) for part in parts]
    return Drafts(torch.cat(words), torch.cat([part.owners for part in parts]))


def best_of_each(groups: Tensor, scores: Tensor, count: int) -> Tensor:
    """The rows of the `count` highest scores in each group, by group and then best first."""
    order = scores.argsort(descending=True, stable=True)
    ordered, within = groups[order].sort(stable=True)
    rank = torch.arange(len(order), device=order.device) - torch.searchsorted(ordered, ordered)
    return order[within[rank < count]]
