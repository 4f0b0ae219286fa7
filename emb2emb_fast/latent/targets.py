"""Reads the target that a user gives FGIM. Unless a function `may_wait`, it checks no number that is on a GPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from emb2emb_fast.errors import InputError


def as_tensor(value: Any, dtype: torch.dtype | None = None) -> Tensor:
    # The copy takes in read-only and reversed arrays, which torch cannot share.
    return torch.as_tensor(value.copy() if isinstance(value, np.ndarray) else value, dtype=dtype)


def moved_to(z: Tensor, values: Tensor) -> Tensor:
    """On z's device. One number is filled in there, since a copy would wait for a GPU."""
    if z.is_cuda and values.is_cpu and values.numel() == 1:
        return z.new_full(values.shape, values.item(), dtype=values.dtype)
    return values.to(z.device)


def widest_dtype(z: Tensor) -> torch.dtype:
    return torch.float32 if z.is_mps else torch.float64


def aspect_targets(target: object, z: Tensor, aspects: int, is_value: bool, may_wait: bool) -> Tensor:
    """[B, A]: a probability for each aspect, or with `is_value` any number."""
    rows = z.shape[0]
    if isinstance(target, (int, float)) and aspects == 1 and 0 <= target <= 1:
        return z.new_full((rows, 1), target, dtype=widest_dtype(z))
    if (
        type(target) is Tensor
        and target.shape == (rows,)
        and aspects == 1
        and target.dtype == torch.float32
        and z.is_cpu
    ):
        column = target.numpy(force=True).astype(np.float64)[:, None]  # the usual case, at a third of the cost
        if rows and column.min() >= 0 and column.max() <= 1:
            return torch.from_numpy(column)
    values = _numbers(target, z, 'a number or a tensor of numbers ("other" needs output="softmax")')
    shape = list(values.shape)
    if aspects == 1 and len(shape) < 2:
        values = values.reshape(-1, 1)
    if values.dim() != 2 or values.shape[0] not in (1, rows) or values.shape[1] != aspects:
        if aspects == 1:
            raise InputError(
                f"the classifier has 1 output, so target must be a number or have shape [{rows}], got shape {shape}"
            )
        raise InputError(
            f"the classifier has {aspects} outputs, so target must have shape [1, {aspects}] or [{rows}, {aspects}],"
            f' got shape {shape}; to aim at a class, pass output="softmax"'
        )
    if (numbers := _readable(values, may_wait)) is not None:
        outside = numbers[np.isinf(numbers) if is_value else (numbers < 0) | (numbers > 1)]
        if len(outside):
            expected = "be finite" if is_value else 'lie in 0..1 (unless output="value")'
            raise InputError(f"target must {expected}, or be NaN to leave an aspect free, got {outside[0]}")
    return moved_to(z, values).expand(rows, aspects)


def class_targets(target: object, z: Tensor, classes: int, may_wait: bool) -> Tensor:
    """[B, 1], from a class, one for each row, or rows that mark their class with a 1."""
    rows = z.shape[0]
    if isinstance(target, int) and 0 <= target < classes:
        return z.new_full((rows, 1), target, dtype=widest_dtype(z))
    values = _numbers(target, z, 'a class, a class for each row, or "other"')
    if values.dim() == 2 and values.shape[1] == classes:
        numbers = _readable(values, may_wait)
        if numbers is not None and not (((numbers == 1).sum(1) == 1) & (np.nansum(abs(numbers), 1) == 1)).all():
            raise InputError(
                'under a softmax, each row of target must mark one class with a 1; see output="probability"'
            )
        values = (values == 1).to(values.dtype).argmax(1).to(values.dtype)
    if values.numel() not in (1, rows) or values.shape[1:] not in ((), (1,)):
        raise InputError(f"under a softmax, target must be a class or have shape [{rows}], got {list(values.shape)}")
    if (numbers := _readable(values, may_wait)) is not None:
        outside = numbers[~((numbers >= 0) & (numbers < classes) & (numbers == np.floor(numbers)))]
        if len(outside):
            raise InputError(f"under a softmax, target must be a class from 0 to {classes - 1}, got {outside[0]:g}")
    return moved_to(z, values).reshape(-1, 1).expand(rows, 1)


def _numbers(target: object, z: Tensor, expected: str) -> Tensor:
    try:
        return as_tensor(target, widest_dtype(z)).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"target must be {expected}, got {target!r}") from error


def _readable(values: Tensor, may_wait: bool) -> np.ndarray | None:
    """For so few numbers, NumPy is much faster than torch."""
    return values.numpy(force=True) if may_wait or not values.is_cuda else None
