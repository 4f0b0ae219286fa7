"""Imported only under torch.compile, since the decorator loads the compiler, which takes a second."""

from collections.abc import Callable
from typing import TypeVar

import torch

_Result = TypeVar("_Result")


@torch.compiler.assume_constant_result
def constant(function: Callable[..., _Result], *arguments: object) -> _Result:
    return function(*arguments)
