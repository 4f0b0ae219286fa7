"""Runs a search in blocks of steps. The host looks once a block, and drops the finished rows if they are half."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from emb2emb_fast.ops import gpu, graphs


def run_blocks(
    advance: Callable[..., None],
    batch: Any,
    constants: Sequence[object],
    blocks: int,
    wanted: Sequence[str],
    most_graphed_rows: int,
    few_rows: float,
) -> list[Tensor]:
    """The `wanted` fields of `batch`, once no row is `going` or `advance(batch, *constants)` has run `blocks` times.

    `batch` is a NamedTuple of tensors or None, with a row for each search. `few_rows` are never worth dropping from.
    """
    rows = torch.arange(len(batch.going), device=batch.going.device)
    results = [getattr(batch, name).new_empty(getattr(batch, name).shape) for name in wanted]
    left = len(rows)
    while blocks and left:
        size = left
        with graphs.repeating(advance, batch, constants, size <= most_graphed_rows) as (own, run):
            while blocks and left > (size // 2 if size > few_rows else 0):
                run()
                blocks -= 1
                if blocks and not gpu.capturing(rows):
                    left = int(own.going.sum())
            for name, result in zip(wanted, results, strict=True):
                result[rows] = getattr(own, name)[:size]
            if blocks and left:
                going = own.going.byte().argsort(descending=True)[:left]  # a mask would wait for the host again
                rows = rows[going]
                batch = own._make(None if part is None else part[going] for part in own)
    return results
