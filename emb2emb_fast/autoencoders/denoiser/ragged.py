"""Rows of different lengths: packed for products, so that padding costs nothing, and padded for attention."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Ragged:
    """The layout of N tokens in B rows of at most T."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths = list(lengths)
        mask = torch.arange(max(self.lengths)) < torch.tensor(self.lengths)[:, None]
        rows, columns = mask.nonzero().to(device).unbind(1)
        self.mask = mask.to(device)  # [B, T]
        self.rows, self.columns = rows, columns  # [N]
        self._places = rows * mask.shape[1] + columns
        self._is_full = min(self.lengths) == max(self.lengths)

    def pad(self, packed: Tensor) -> Tensor:
        """[N, ...] to [B, T, ...], with zeros after each row's end."""
        if not self._is_full:
            packed = packed.new_zeros(self.mask.numel(), *packed.shape[1:]).index_copy_(0, self._places, packed)
        return packed.unflatten(0, self.mask.shape)

    def pack(self, padded: Tensor) -> Tensor:
        """[B, T, ...] to [N, ...]."""
        flat = padded.flatten(0, 1)
        return flat if self._is_full else flat.index_select(0, self._places)


def packed_tokens(rows: Sequence[Sequence[int]], device: torch.device) -> tuple[Tensor, Ragged]:
    tokens = torch.tensor([token for row in rows for token in row], dtype=torch.long)
    return tokens.to(device), Ragged([len(row) for row in rows], device)
