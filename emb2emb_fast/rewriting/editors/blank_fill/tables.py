"""Tables [B, K, ...] with a mask of the places in use, and the cuts and joins that make new drafts.

On a GPU no shape here depends on a value, so the host never waits. On a processor, where a look costs nothing, the
places that are not in use and the columns that are all padding are left out of the work.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.text.tokenizer import PAD


class Slots:
    """The N places of a table that are worked on. On a GPU that is all of them, so any must be safe to compute."""

    def __init__(self, in_use: Tensor) -> None:
        self._in_use = in_use
        if in_use.is_cpu:
            self._flat = in_use.flatten().nonzero()[:, 0]
        else:
            self._flat = torch.arange(in_use.numel(), device=in_use.device)
        self.rows = self._flat // in_use.shape[1]  # [N], in 0..B
        self.columns = self._flat % in_use.shape[1]  # [N], in 0..K

    def __len__(self) -> int:
        return len(self._flat)

    def take(self, table: Tensor) -> Tensor:
        """[B, K, ...] to [N, ...]."""
        return table.flatten(0, 1).index_select(0, self._flat)

    def spread(self, values: Tensor, empty: float) -> Tensor:
        """[N, ...] to [B, K, ...], with `empty` in the places that are not in use."""
        table = values.new_full((self._in_use.numel(), *values.shape[1:]), empty)
        table = table.index_copy_(0, self._flat, values).unflatten(0, self._in_use.shape)
        unused = ~self._in_use.view(*self._in_use.shape, *[1] * (values.dim() - 1))
        return table.masked_fill_(unused, empty)


def best(scores: Tensor, count: int) -> Tensor:
    """The columns [B, at most count] of each row's highest scores, best first. Of two that tie, the earlier wins."""
    return scores.argsort(dim=1, descending=True, stable=True)[:, :count]


def pick(table: Tensor, columns: Tensor) -> Tensor:
    """[B, C, ...]: each row's `columns` [B, C] of a table [B, K, ...]."""
    return table[torch.arange(len(table), device=table.device)[:, None], columns]


def is_fresh(identities: Tensor, scores: Tensor, seen: Tensor) -> Tensor:
    """[B, K]: whether a place has the best score of those with its identity, and that is not among `seen` [B, S]."""
    identities = torch.cat([seen, identities], 1)
    scores = F.pad(scores, (seen.shape[1], 0), value=torch.inf)
    by_score = best(scores, scores.shape[1])
    ordered, by_identity = identities.gather(1, by_score).sort(dim=1, stable=True)
    leads = F.pad(ordered[:, 1:] != ordered[:, :-1], (1, 0), value=True)
    places = by_score.gather(1, by_identity)
    return torch.zeros_like(leads).scatter(1, places, leads)[:, seen.shape[1] :]


def lengths(words: Tensor) -> Tensor:
    return (words != PAD).sum(-1)


def needed_width(row_lengths: Tensor, bound: int) -> int:
    """The columns that hold rows of these lengths, none of which passes `bound`."""
    if not row_lengths.is_cpu:
        return bound
    return max(int(row_lengths.max()), 1) if row_lengths.numel() else 1


def splice(words: Tensor, start: Tensor, stop: Tensor, fills: Tensor, sizes: Tensor) -> Tensor:
    """Replace each row's `words` [N, W] from `start` to `stop` with the first `sizes` of its `fills` [N, F]."""
    width, fill_width = words.shape[1], fills.shape[1]
    new_lengths = lengths(words) - (stop - start) + sizes
    at = torch.arange(needed_width(new_lengths, width + fill_width), device=words.device)
    start, stop, sizes = start[:, None], stop[:, None], sizes[:, None]

    # Every column is read from one long row: the words, then the fill, then one cell of padding.
    pool = F.pad(torch.cat([words, fills], 1), (0, 1), value=PAD)
    in_fill = width + (at - start)
    after_fill = stop + (at - start - sizes)
    index = torch.where(at < start, at, torch.where(at < start + sizes, in_fill, after_fill))
    index = index.masked_fill(at >= new_lengths[:, None], width + fill_width)
    return pool.gather(1, index)
