"""Activation functions, each with its derivative."""

import triton
import triton.language as tl

from emb2emb_fast.ops.triton.dense.plan import FUNCTIONS

_RELU, _GELU, _GELU_TANH, _TANH, _SIGMOID, _SILU, _SELU = (
    tl.constexpr(FUNCTIONS.index(name)) for name in ("relu", "gelu", "gelu_tanh", "tanh", "sigmoid", "silu", "selu")
)
_SELU_SCALE = tl.constexpr(1.0507009873554805)
_SELU_DEPTH = tl.constexpr(1.7580993408473766)
_GELU_LINEAR = tl.constexpr(1.5957691216)
_GELU_CUBIC = tl.constexpr(1.5957691216 * 0.044715)


@triton.jit
def _expm1(x: tl.tensor) -> tl.tensor:
    """Accurate near zero too."""
    series = x * (1 + x * (0.5 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    return tl.where(tl.abs(x) < 0.25, series, tl.exp(x) - 1)


@triton.jit
def _sigmoid(x: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    small = tl.exp(-tl.abs(x))
    large = 1 / (1 + small)
    return tl.where(x > 0, large, small * large), small * large * large


@triton.jit
def activate(x: tl.tensor, function: tl.tensor, slope: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """`function` counts in FUNCTIONS, and `slope` is as in `layers.Activation`."""
    if function == _RELU:
        derivative = tl.where(x <= 0, slope, 1.0)
        value = tl.where(derivative == 0, 0.0, derivative * x)
    elif function == _GELU:
        gate = 0.5 + 0.5 * tl.erf(0.7071067811865476 * x)
        value = x * gate
        derivative = gate + 0.3989422804014327 * x * tl.exp(-0.5 * x * x)
    elif function == _GELU_TANH:
        square = tl.minimum(x * x, 1e4)
        gate, gate_slope = _sigmoid(x * (_GELU_LINEAR + _GELU_CUBIC * square))
        value = x * gate
        derivative = gate + x * gate_slope * (_GELU_LINEAR + 3 * _GELU_CUBIC * square)
    elif function == _TANH:
        gate, gate_slope = _sigmoid(2 * tl.abs(x))
        value = tl.where(x < 0, gate, -gate) * _expm1(-2 * tl.abs(x))
        derivative = 4 * gate_slope
    elif function == _SIGMOID:
        value, derivative = _sigmoid(x)
    elif function == _SILU:
        gate, gate_slope = _sigmoid(x)
        value, derivative = x * gate, gate + x * gate_slope
    else:
        above = tl.where(function == _SELU, _SELU_SCALE, 1.0)
        below = tl.where(function == _SELU, _SELU_DEPTH, slope)
        value = tl.where(x > 0, above * x, below * _expm1(x))
        derivative = tl.where(x > 0, above, below * tl.exp(x))
    return value, derivative
