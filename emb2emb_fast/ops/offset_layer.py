"""One OffsetNet layer."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops import backends, native
from emb2emb_fast.ops.checks import check_floating, check_shape
from emb2emb_fast.ops.reference import offset_layer as reference
from emb2emb_fast.ops.registration import register_differentiable
from emb2emb_fast.ops.triton import register_triton

_INPUTS = ("y", "weight_in", "bias_in", "weight_out", "bias_out")


def _allocate(y: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
    _check(y, *parameters)
    return torch.empty_like(y), torch.empty_like(y)


def _check(y: Tensor, *parameters: Tensor) -> None:
    dim = y.shape[1]
    if [parameter.shape for parameter in parameters] != [(dim, dim), (dim,)] * 2:
        for name, parameter, dims in zip(_INPUTS[1:], parameters, (2, 1, 2, 1), strict=True):
            check_shape(name, parameter, *[dim] * dims)


def _forward(y: Tensor, w_in: Tensor, b_in: Tensor, w_out: Tensor, b_out: Tensor) -> tuple[Tensor, Tensor]:
    _check(y, w_in, b_in, w_out, b_out)
    (rows, dim), out, hidden = y.shape, torch.empty_like(y), native.product(y, w_in.t())
    native.call("offset_layer", rows=rows, dim=dim, hidden=hidden, y=y, out=out, bias_in=b_in, bias_out=b_out)
    return native.product(hidden, w_out.t(), out), hidden


def _backward(upstream: Tensor, hidden: Tensor, needs: Sequence[bool], *inputs: Tensor) -> list[Tensor]:
    _check(*inputs)
    y, w_in, b_in, w_out, b_out = inputs
    inner = native.product(upstream, w_out)
    biases = {"bias_in": torch.empty_like(b_in), "bias_out": torch.empty_like(b_out)}
    native.call("offset_layer_backward", rows=len(y), dim=y.shape[1], hidden=hidden, y=upstream, out=inner, **biases)
    gradients = (
        lambda: native.product(inner, w_in, upstream.clone()),
        lambda: native.product(inner.t(), y),
        lambda: biases["bias_in"],
        lambda: native.product(upstream.t(), hidden),
        lambda: biases["bias_out"],
    )
    return [gradient() for gradient, need in zip(gradients, needs, strict=True) if need]


_on_cpu = register_differentiable("offset_layer", _INPUTS, reference.offset_layer, _forward, _backward, _allocate)
_on_gpu = register_triton("offset_layer", _INPUTS, reference.offset_layer, _allocate)


def offset_layer(y: Tensor, weight_in: Tensor, bias_in: Tensor, weight_out: Tensor, bias_out: Tensor) -> Tensor:
    """y + V SELU(W y + b) + c for y [..., d], in y's dtype."""
    check_floating("the input", y)
    dim = weight_in.shape[-1]
    if y.dim() == 0 or y.shape[-1] != dim:
        raise InputError(f"the input must have shape [..., {dim}], got {list(y.shape)}")
    parameters = weight_in, bias_in, weight_out, bias_out
    backend = backends.choose("offset_layer", (y, *parameters), gpu=["triton"], rows=math.prod(y.shape[:-1]))
    if backend == "reference":
        return reference.offset_layer(y, *(parameter.to(y.dtype) for parameter in parameters))
    if y.dim() != 2:
        return offset_layer(y.reshape(-1, dim), *parameters).view(y.shape)
    if backend == "triton":
        return _on_gpu(*(tensor.to(y.dtype).contiguous() for tensor in (y, *parameters)))
    return _on_cpu(*map(native.plain, (y, *parameters))).to(y.dtype)
