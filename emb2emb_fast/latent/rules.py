"""What each of torch's functions means as typed layers. A rule has its function's name and signature."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.folding import GraphBuilder
from emb2emb_fast.ops.layers import Function

ROWS = 3  # in the batch that is traced


class Untraceable(Exception):
    """The network does something that no typed layer does. The message completes "the classifier ..."."""


class Misfit(InputError):
    """The network cannot take vectors of this size."""


class Traced(NamedTuple):
    """A tensor that depends on the input. Its shape is [ROWS, any number of ones, width], or [ROWS] for one column."""

    value: int
    shape: tuple[int, ...]
    # A last step that is no layer: it is undone at the end, or becomes one with what follows.
    pending: Literal["", "softmax", "log_softmax", "length"] = ""


Operand = Traced | Tensor | float


def require(condition: object, what: str) -> None:
    if not condition:
        raise Untraceable(what)


class Rules:
    def __init__(self, like: Tensor) -> None:
        """`like` [any rows, d] has the dtype and the device of the network's input."""
        self.graph = GraphBuilder(like.shape[1])
        self.constants: list[Tensor] = []
        self._like, self._dtype = like, torch.promote_types(like.dtype, torch.float32)

    def linear(self, input: Traced, weight: Tensor, bias: Tensor | None = None) -> Traced:
        value, weight = self._features(input, -1), self._constant(weight)
        require(weight.dim() == 2 and weight.numel(), "multiplies by something other than a matrix")
        units, width = weight.shape
        if width != input.shape[-1]:
            raise Misfit(f"a Linear of {width} inputs is given {input.shape[-1]}")
        return Traced(self.graph.linear(value, weight, self._row(bias, units)), (*input.shape[:-1], units))

    def matmul(self, input: Traced, other: Tensor) -> Traced:
        require(isinstance(other, Tensor), "multiplies two of its own results")
        if other.dim() == 1:
            return self.linear(input, other[None])._replace(shape=input.shape[:-1])
        return self.linear(input, other.mT)

    mm = mv = matmul

    def addmm(self, input: Tensor, mat1: Traced, mat2: Tensor) -> Traced:
        return self.add(self.matmul(mat1, mat2), input)

    def sum(self, input: Traced, dim: int, keepdim: bool = False) -> Traced:
        self._features(input, dim)
        total = self.linear(input, self._like.new_ones(1, input.shape[-1]))
        return total if keepdim else total._replace(shape=input.shape[:-1])

    def mean(self, input: Traced, dim: int, keepdim: bool = False) -> Traced:
        return self.div(self.sum(input, dim, keepdim), input.shape[-1])

    def diff(self, input: Traced, n: int = 1, dim: int = -1) -> Traced:
        self._features(input, dim)
        return self.linear(input, self._identity(input.shape[-1]).diff(n, dim=0))

    def columns(self, input: Traced, chosen: Sequence[int], shape: tuple[int, ...]) -> Traced:
        """Any indexing that takes the same columns from every row."""
        if input.pending == "softmax" and input.shape[-1] == 2 and len(chosen) == 1:
            lead = self.diff(input._replace(pending=""))
            return self.sigmoid(lead if chosen[0] else self.neg(lead))._replace(shape=shape)
        identity = self._identity(self.graph.width(input.value))
        picks = torch.stack([identity[column] for column in chosen])
        return Traced(self.graph.linear(self._plain(input), picks, None), shape)

    def add(self, input: Operand, other: Operand) -> Traced:
        if isinstance(input, Traced) and isinstance(other, Traced):
            require(input.shape == other.shape, "adds results of different shapes")
            return Traced(self.graph.add(self._plain(input), self._plain(other)), input.shape)
        traced, constant = (input, other) if isinstance(input, Traced) else (other, input)
        return self._affine(traced, None, constant)

    def mul(self, input: Operand, other: Operand) -> Traced:
        traced, constant = (input, other) if isinstance(input, Traced) else (other, input)
        require(not isinstance(constant, Traced), "multiplies two of its own results")
        return self._affine(traced, constant, None)

    def neg(self, input: Traced) -> Traced:
        return self.mul(input, -1.0)

    def sub(self, input: Operand, other: Operand) -> Traced:
        return self.add(input, self.neg(other) if isinstance(other, Traced) else -other)

    def rsub(self, input: Operand, other: Operand) -> Traced:
        return self.sub(other, input)

    def div(self, input: Traced, other: Operand) -> Traced:
        if not isinstance(other, Traced):
            return self.mul(input, 1 / (self._constant(other) if isinstance(other, Tensor) else other))
        own_length = Traced(self._features(input, -1), (*input.shape[:-1], 1), "length")
        require(other == own_length, "divides by one of its own results")
        return self.normalize(input, 2, -1, 0.0)

    radd, rmul, truediv = add, mul, div

    def relu(self, input: Traced) -> Traced:
        return self._activate(input, "relu")

    def leaky_relu(self, input: Traced, negative_slope: float = 0.01) -> Traced:
        return self._activate(input, "relu", negative_slope)

    def gelu(self, input: Traced, approximate: str = "none") -> Traced:
        return self._activate(input, "gelu_tanh" if approximate == "tanh" else "gelu")

    def tanh(self, input: Traced) -> Traced:
        return self._activate(input, "tanh")

    def sigmoid(self, input: Traced) -> Traced:
        return self._activate(input, "sigmoid")

    special_expit = sigmoid

    def silu(self, input: Traced) -> Traced:
        return self._activate(input, "silu")

    def elu(self, input: Traced, alpha: float = 1.0) -> Traced:
        return self._activate(input, "elu", alpha)

    def selu(self, input: Traced) -> Traced:
        return self._activate(input, "selu")

    def dropout(self, input: Traced, p: float = 0.5, training: bool = True) -> Traced:
        require(not training or p == 0, "drops units even in eval mode")
        return input

    alpha_dropout = dropout

    def softmax(self, input: Traced, dim: int | None = None, _stacklevel: int = 3, dtype: None = None) -> Traced:
        return Traced(self._features(input, 1 if dim is None else dim), input.shape, "softmax")

    def log_softmax(self, input: Traced, dim: int | None = None, _stacklevel: int = 3, dtype: None = None) -> Traced:
        return self.softmax(input, dim)._replace(pending="log_softmax")

    def batch_norm(
        self,
        input: Traced,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Traced:
        if training or running_mean is None or running_var is None:
            raise Untraceable("has a BatchNorm without running statistics")
        self._features(input, 1)
        factor = (self._constant(running_var) + eps).rsqrt()
        factor = factor if weight is None else factor * self._constant(weight)
        shift = -factor * self._constant(running_mean)
        return self._affine(input, factor, shift if bias is None else shift + self._constant(bias))

    def layer_norm(
        self,
        input: Traced,
        normalized_shape: Sequence[int],
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
        centered: bool = True,
    ) -> Traced:
        require(tuple(normalized_shape) == input.shape[-1:], "normalizes over more than a row's features")
        value = self.graph.norm(self._features(input, -1), centered, 1 / input.shape[-1], eps, 0)
        return self._affine(Traced(value, input.shape), weight, bias)

    def rms_norm(
        self, input: Traced, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
    ) -> Traced:
        eps = torch.finfo(self._dtype).eps if eps is None else eps
        return self.layer_norm(input, normalized_shape, weight, None, eps, centered=False)

    def normalize(self, input: Traced, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: None = None) -> Traced:
        require(p == 2, "normalizes by a norm other than L2")
        return Traced(self.graph.norm(self._features(input, dim), False, 1, 0, eps), input.shape)

    def norm(
        self, input: Traced, p: object = 2, dim: int = 0, keepdim: bool = False, out: None = None, dtype: None = None
    ) -> Traced:
        require(p in (2, "fro") and keepdim, "takes a norm other than a row's length")
        return Traced(self._features(input, dim), (*input.shape[:-1], 1), "length")

    def linalg_vector_norm(self, input: Traced, ord: float = 2, dim: int = 0, keepdim: bool = False) -> Traced:
        return self.norm(input, ord, dim, keepdim)

    linalg_norm = linalg_vector_norm

    def cosine_similarity(self, x1: Traced | Tensor, x2: Traced | Tensor, dim: int = 1, eps: float = 1e-8) -> Traced:
        traced, other = (x1, x2) if isinstance(x1, Traced) else (x2, x1)
        if not isinstance(traced, Traced) or not isinstance(other, Tensor):
            raise Untraceable("takes the cosine between two of its own results")
        shape = torch.broadcast_shapes(traced.shape, other.shape)
        require(len(shape) == len(traced.shape) and (other.dim() < len(shape) or len(other) == 1), "mixes its rows")
        prototypes = F.normalize(self._constant(other).reshape(-1, other.shape[-1]), eps=eps)
        return self.linear(self.normalize(traced, 2, dim, eps), prototypes)._replace(shape=tuple(shape[:-1]))

    def _activate(self, input: Traced, function: Function, slope: float = 0.0) -> Traced:
        return Traced(self.graph.activation(self._plain(input), function, slope), input.shape)

    def _affine(self, input: Operand, weight: Operand | None, bias: Operand | None) -> Traced:
        value = self._plain(input)
        assert isinstance(input, Traced)
        width = self.graph.width(value)
        return Traced(self.graph.scale(value, self._row(weight, width), self._row(bias, width)), input.shape)

    def _plain(self, input: Operand) -> int:
        if not isinstance(input, Traced):
            raise Untraceable("uses its input as a weight")
        if input.pending:
            raise Untraceable(f"goes on after taking a {input.pending}")
        return input.value

    def _features(self, input: Traced, dim: int) -> int:
        """The value, for a function that works along `dim`."""
        value = self._plain(input)
        require(len(input.shape) > 1 and dim in (-1, len(input.shape) - 1), "mixes its rows")
        return value

    def _constant(self, tensor: object) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise Untraceable("makes a weight from its input")
        self.constants.append(tensor)
        return tensor if tensor.dtype == self._dtype else tensor.to(self._dtype)

    def _row(self, constant: Operand | None, width: int) -> Tensor | None:
        """A number or a tensor that is the same for every row, as [width]."""
        if constant is None:
            return None
        if isinstance(constant, (int, float)):
            return self._like.new_full((width,), constant, dtype=self._dtype)
        constant = self._constant(constant)
        if constant.shape == (width,):
            return constant
        same = constant.numel() == 1 or constant.numel() == constant.shape[-1] == width
        require(same, f"combines {width} features with a tensor of shape {list(constant.shape)}")
        return constant.reshape(-1).expand(width)

    def _identity(self, width: int) -> Tensor:
        return torch.eye(width, dtype=self._dtype, device=self._like.device)
