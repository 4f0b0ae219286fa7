"""Registers kernels with torch.library. Eager calls go around the dispatcher, which costs more than they do."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def _define(name: str, schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    op = torch.library.custom_op(f"emb2emb_fast::{name}", kernel, mutates_args=(), schema=schema)
    op.register_fake(fake)
    return op


def register(name: str, schema: str, kernel: Callable[..., Any], fake: Callable[..., Any]) -> Callable[..., Any]:
    """Register a search or a decoding, whose results carry no gradient."""
    op = _define(name, schema, kernel, fake)

    def detach(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.mark_non_differentiable(*((output,) if isinstance(output, Tensor) else output))

    op.register_autograd(lambda ctx, *grads: ctx.needs_input_grad, setup_context=detach)

    def run(*arguments: Any) -> Any:
        with torch.no_grad():
            return op(*arguments) if torch.compiler.is_compiling() else kernel(*arguments)

    return run


def register_differentiable(
    name: str,
    inputs: Sequence[str],
    reference: Callable[..., Tensor],
    forward: Callable[..., tuple[Tensor, Tensor]],
    backward: Callable[..., list[Tensor]],
    fake: Callable[..., tuple[Tensor, Tensor]],
) -> Callable[..., Tensor]:
    """Register an operation on contiguous tensors, with its autograd rule.

    `forward(*inputs)` gives the result and one tensor to save. `backward(upstream, saved, needs, *inputs)`
    gives the gradients of the inputs that need one. Second derivatives come from `reference`.
    """
    tensors = ", ".join(f"Tensor {argument}" for argument in inputs)
    op = _define(name, f"({tensors}) -> (Tensor, Tensor)", forward, fake)
    backward_op = _define(
        f"{name}_backward",
        f"(Tensor upstream, Tensor saved, bool[] needs, {tensors}) -> Tensor[]",
        backward,
        lambda upstream, saved, needs, *inputs: [torch.empty_like(tensor) for tensor in _needed(inputs, needs)],
    )

    def gradients(ctx: Any, upstream: Tensor, kernel: Callable[..., list[Tensor]]) -> tuple[Tensor | None, ...]:
        saved, *values = ctx.saved_tensors
        needs = ctx.needs_input_grad
        if torch.is_grad_enabled():
            # Fresh views keep the partial derivatives apart when one input depends on another.
            views = [value.view_as(value) for value in values]
            found = iter(
                torch.autograd.grad(
                    reference(*views).to(upstream.dtype), _needed(views, needs), upstream, create_graph=True
                )
            )
        else:
            found = iter(kernel(upstream.contiguous(), saved, needs, *values))
        return tuple(next(found) if need else None for need in needs)

    def save(ctx: Any, inputs: Sequence[Tensor], output: tuple[Tensor, Tensor]) -> None:
        ctx.mark_non_differentiable(output[1])
        ctx.save_for_backward(output[1], *inputs)

    op.register_autograd(lambda ctx, upstream, _: gradients(ctx, upstream, backward_op), setup_context=save)

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *values: Tensor) -> Tensor:
            result, saved = forward(*values)
            ctx.save_for_backward(saved, *values)
            return result

        @staticmethod
        def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
            return gradients(ctx, upstream, backward)

    def run(*values: Tensor) -> Tensor:
        return op(*values)[0] if torch.compiler.is_compiling() else Fused.apply(*values)

    return run


def _needed(values: Sequence[Tensor], needs: Sequence[bool]) -> list[Tensor]:
    return [value for value, need in zip(values, needs, strict=True) if need]
