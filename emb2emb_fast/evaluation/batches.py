"""Running a pretrained judge over texts of many lengths."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

_TOKENS_AT_ONCE = 1024


@torch.no_grad()
def map_padded(rows: Sequence[list[int]], padding: int, run: Callable[[Tensor, Tensor], Tensor]) -> list[float]:
    """`run` takes tokens [B, T] and their attention mask, and gives a number a row. Results keep the rows' order."""
    order = sorted(range(len(rows)), key=lambda number: -len(rows[number]))
    results: dict[int, float] = {}
    while len(results) < len(rows):
        first = len(results)
        batch = order[first : first + max(_TOKENS_AT_ONCE // max(len(rows[order[first]]), 1), 1)]
        tokens = [torch.tensor(rows[number], dtype=torch.int64) for number in batch]
        mask = pad_sequence([torch.ones_like(row) for row in tokens], batch_first=True)
        found = run(pad_sequence(tokens, batch_first=True, padding_value=padding), mask)
        results.update(zip(batch, found.tolist(), strict=True))
    return [results[number] for number in range(len(rows))]
