"""A frozen Linear in a quarter of the memory, whose products are in int8. The reference defines the rounding."""

from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops import backends, native
from emb2emb_fast.ops.checks import check_floating, check_shape
from emb2emb_fast.ops.reference import int8_linear as reference
from emb2emb_fast.ops.registration import register


def int8_pays() -> bool:
    """Whether `Int8Linear` beats float32 on this CPU, which takes the kernels and AVX2."""
    if not backends.instruction_sets():
        return False
    return backends.choose("int8_linear", (torch.empty(0, device="cpu"),)) == "cpu" and backends.kernels().lanes >= 8


def _allocate(x: Tensor, packed: Tensor, steps: Tensor, bias: Tensor | None, columns: int) -> Tensor:
    return x.new_empty(*x.shape[:-1], columns)


def _kernel(x: Tensor, packed: Tensor, steps: Tensor, bias: Tensor | None, columns: int) -> Tensor:
    out = _allocate(x, packed, steps, bias, columns)
    depth = x.shape[-1]
    weight = {"depth": depth, "columns": columns, "bytes": packed, "steps": steps}
    native.call("int8_linear", rows=x.numel() // depth, x=x, weight=weight, bias=bias, out=out)
    return out


_SCHEMA = "(Tensor x, Tensor packed, Tensor steps, Tensor? bias, int columns) -> Tensor"
_registered = register("int8_linear", _SCHEMA, _kernel, _allocate)


def _pack(weight: Tensor) -> tuple[Tensor, Tensor]:
    if backends.choose("int8_linear", (weight,)) != "cpu":
        return reference.pack(weight)
    columns, depth = weight.shape
    panels, blocks = -(-columns // reference.PANEL), -(-depth // reference.BLOCK)
    packed = weight.new_empty((panels, blocks, reference.BLOCK // 4, reference.PANEL, 4), dtype=torch.uint8)
    steps = weight.new_empty(panels * reference.PANEL)
    layout = {"depth": depth, "columns": columns, "bytes": packed, "steps": steps}
    native.call("int8_pack", source=weight, weight=layout)
    return packed, steps


class Int8Linear(nn.Module):
    """x [..., in] @ `weight` [out, in].T + `bias` in float32 on the CPU, to about 1%.

    Each row's result depends on that row alone. Only x gets a gradient, which is an int8 product too. The module has no
    parameters or buffers, so it adds nothing to a `state_dict`, and `to` leaves it as it is.
    """

    weight = None  # transformers' T5 asks a Linear whether this is a tensor

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        check_floating("weight", weight)
        check_shape("weight", weight, "out", "in")
        check_shape("bias", bias, len(weight))
        if not weight.numel():
            raise InputError(f"weight must not be empty, got the shape {list(weight.shape)}")
        self.out_features, self.in_features = weight.shape
        self._packed, self._steps = _pack(native.plain(weight.detach().cpu()))
        self._bias = None if bias is None else native.plain(bias.detach().cpu()).clone()
        self._transposes: list[Int8Linear] = []  # in a list, so that it is no submodule

    def forward(self, x: Tensor) -> Tensor:
        check_floating("x", x)
        if x.dim() == 0 or x.shape[-1] != self.in_features or not x.is_cpu:
            expected = f"[..., {self.in_features}] on the CPU"
            raise InputError(f"x must have shape {expected}, got {list(x.shape)} on {x.device}")
        x = native.plain(x)
        return _Product.apply(x, self) if x.requires_grad and torch.is_grad_enabled() else self._multiply(x)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self._bias is not None}"

    def _multiply(self, x: Tensor) -> Tensor:
        weight = self._packed, self._steps, self._bias, self.out_features
        if backends.choose("int8_linear", (x,)) == "cpu":
            return _registered(x, *weight) if torch.compiler.is_compiling() else _kernel(x, *weight)
        rows = reference.int8_linear(x.reshape(-1, self.in_features), *weight)
        return rows.view(*x.shape[:-1], self.out_features).clone()

    def _transpose(self) -> "Int8Linear":
        if not self._transposes:
            weight = reference.unpack(self._packed, self._steps)
            self._transposes.append(Int8Linear(weight[: self.in_features, : self.out_features]))
        return self._transposes[0]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Int8Linear) -> Tensor:
        ctx.layer = layer
        return layer._multiply(x)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return ctx.layer._transpose()(upstream), None
