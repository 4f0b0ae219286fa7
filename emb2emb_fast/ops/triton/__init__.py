"""Triton kernels, for a GPU without nvcc. Each module is imported only when it is about to run."""

from collections.abc import Callable, Sequence
from importlib import import_module

import torch
from torch import Tensor

from emb2emb_fast.ops import backends
from emb2emb_fast.ops.registration import register_differentiable


def register_triton(
    name: str, inputs: Sequence[str], reference: Callable[..., Tensor], allocate: Callable[..., tuple[Tensor, Tensor]]
) -> Callable[..., Tensor]:
    """Register the `forward` and `backward` of the module `name`. If either fails, `reference` takes over both.

    `allocate` checks the inputs, and gives the result and the saved tensor that `forward` fills.
    """
    module = f"{__name__}.{name}"

    def forward(*values: Tensor) -> tuple[Tensor, Tensor]:
        result, saved = allocate(*values)
        backends.attempt(
            name,
            "triton",
            lambda: import_module(module).forward(result, saved, *values),
            lambda: result.copy_(reference(*values)),
        )
        return result, saved

    def backward(upstream: Tensor, saved: Tensor, needs: Sequence[bool], *values: Tensor) -> list[Tensor]:
        def by_autograd() -> list[Tensor]:
            result, pull_back = torch.func.vjp(reference, *values)[:2]
            gradients = pull_back(upstream.to(result.dtype))
            return [gradient.contiguous() for gradient, need in zip(gradients, needs, strict=True) if need]

        return backends.attempt(
            name, "triton", lambda: import_module(module).backward(upstream, saved, needs, *values), by_autograd
        )

    return register_differentiable(f"{name}_triton", inputs, reference, forward, backward, allocate)
