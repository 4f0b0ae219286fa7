"""Checks on arguments. Each message names the argument, what was expected and what came."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.gpu import capturing


class _Trust(threading.local):
    ids = False


_trusted = _Trust()


@contextmanager
def trusting_ids() -> Iterator[None]:
    """For ids that this library's tokenizer made: on a GPU their values go unchecked, which saves a wait for each."""
    before, _trusted.ids = _trusted.ids, True
    try:
        yield
    finally:
        _trusted.ids = before


def check_floating(name: str, value: object) -> None:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        found = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise InputError(f"{name} must be a floating-point tensor, got {found}")


def check_shape(name: str, tensor: Tensor | None, *expected: int | str) -> None:
    """A string in `expected` names a size that may be anything. An absent tensor passes."""
    if tensor is None:
        return
    shape = tensor.shape
    if len(shape) == len(expected) and all(isinstance(e, str) or e == s for e, s in zip(expected, shape, strict=True)):
        return
    raise InputError(f"{name} must have shape [{', '.join(map(str, expected))}], got {list(shape)}")


def check_ids(device: torch.device, **ranges: tuple[Tensor, int]) -> None:
    """Require each tensor to be on `device` and to hold integers in 0..stop-1.

    That waits for a GPU once. While a CUDA graph is captured, the values go unchecked.
    """
    bounds = {}
    for name, (tensor, _) in ranges.items():
        if tensor.dtype != torch.int64:
            raise InputError(f"{name} must be int64, got {tensor.dtype}")
        if tensor.device != device:
            raise InputError(f"{name} must be on {device} with the weights, got {tensor.device}")
        if tensor.numel() and (tensor.is_cpu or not (capturing(tensor) or _trusted.ids)):
            bounds[name] = tensor.aminmax()
    values = torch.stack([bound for pair in bounds.values() for bound in pair]).tolist() if bounds else []
    for name, low, high in zip(bounds, values[::2], values[1::2], strict=True):
        stop = ranges[name][1]
        if low < 0 or high >= stop:
            raise InputError(f"{name} must lie in 0..{stop - 1}, got {low if low < 0 else high}")


def check_count(name: str, value: int, most: int) -> None:
    if not isinstance(value, int) or not 1 <= value <= most:
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, got {value!r}")
