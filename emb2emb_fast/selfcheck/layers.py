"""OffsetNet's layer and the cosine loss, with their gradients."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from emb2emb_fast.ops import backends
from emb2emb_fast.ops.cosine_loss import cosine_loss
from emb2emb_fast.ops.offset_layer import offset_layer
from emb2emb_fast.selfcheck.problems import Case, Problem, Results, require_close

_TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}
_SIZES = 64, 1024, 16_384
_DIM = 512
_SELU_GAP = 3.0


def _with_gradients(name: str, function: Callable[..., Tensor], inputs: Sequence[Tensor], upstream: Tensor) -> Problem:
    def solve(values: Sequence[Tensor]) -> Results:
        leaves = [value.detach().requires_grad_() for value in values]
        result = function(*leaves)
        return result.detach(), *torch.autograd.grad(result, leaves, upstream.to(result.dtype))

    with backends.forcing("reference"):
        expected = solve([value.double() for value in inputs])
    tolerance = _TOLERANCE[inputs[0].dtype]
    return Problem(name, lambda: solve(inputs), lambda results: require_close(results, expected, tolerance))


def _layer(rows: int, dim: int = _DIM, dtype: torch.dtype = torch.float32) -> Problem:
    # SELU's slope jumps at zero, where rounding alone would change a gradient. The bias keeps every unit clear of it.
    bias_in = _SELU_GAP * torch.randn(dim).sign()
    weight_in, weight_out = torch.randn(2, dim, dim) / (3 * dim**0.5)
    inputs = torch.randn(rows, dim), weight_in, bias_in, 3 * weight_out, torch.randn(dim)
    upstream = torch.randn(rows, dim, dtype=dtype)
    return _with_gradients(f"{rows} × {dim} in {dtype}", offset_layer, [part.to(dtype) for part in inputs], upstream)


def _cosine(rows: int, dim: int = _DIM, dtype: torch.dtype = torch.float32) -> Problem:
    inputs = torch.randn(2, rows, dim, dtype=dtype).unbind()
    upstream = torch.randn(rows, dtype=dtype)
    return _with_gradients(f"{rows} × {dim} in {dtype}", lambda a, b: cosine_loss(a, b, "none"), inputs, upstream)


def _awkward_layers(kernel: str) -> Iterator[Problem]:
    yield _layer(17, 65)
    yield _layer(257, 37, torch.bfloat16)
    yield _layer(15, 48, torch.float16)


def _awkward_cosines(kernel: str) -> Iterator[Problem]:
    yield _cosine(3, 2049)
    yield _cosine(5, 37, torch.bfloat16)
    yield _cosine(1, 48, torch.float16)


OFFSET_LAYER = Case(_awkward_layers, _layer, _SIZES)
COSINE_LOSS = Case(_awkward_cosines, _cosine, _SIZES)
