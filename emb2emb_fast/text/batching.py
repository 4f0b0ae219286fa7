"""Token lists as padded tensors."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from emb2emb_fast.text.tokenizer import END, PAD, START


def pad(rows: Sequence[Sequence[int]]) -> Tensor:
    """Return [rows, longest + 1]: each row's tokens, then END, then PAD."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    columns = np.arange(lengths.max(initial=0) + 1)
    tokens = np.where(columns == lengths[:, None], END, PAD).astype(np.int64)
    tokens[columns < lengths[:, None]] = np.fromiter(chain.from_iterable(rows), np.int64)
    return torch.from_numpy(tokens)


def unpad(tokens: Tensor, lengths: Tensor) -> list[list[int]]:
    sizes = lengths.tolist()
    return [row[:size] for row, size in zip(tokens[:, : max(sizes, default=0)].tolist(), sizes, strict=True)]


def previous_tokens(tokens: Tensor) -> Tensor:
    """What a decoder has read when it predicts each of `tokens`."""
    return torch.nn.functional.pad(tokens[:, :-1], (1, 0), value=START)
