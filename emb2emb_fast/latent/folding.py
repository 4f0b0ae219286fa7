"""Builds a graph of typed layers, and folds into a Linear whatever can be: scales, shifts and narrow products."""

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops.layers import Activation, Add, Function, Layer, Linear, Norm, Scale, renumbered, sources

# Folding a Linear of this many outputs into the one below costs about as much as running that one on as many rows.
_NARROW = 16


class GraphBuilder:
    """Each method takes the numbers of values, and gives the number of its result. Value 0 is the input."""

    def __init__(self, dim: int, layers: tuple[Layer, ...] = ()) -> None:
        self._dim, self._layers = dim, list(layers)

    def width(self, value: int) -> int:
        return self._layers[value - 1].width if value else self._dim

    def maker(self, value: int) -> Layer | None:
        return self._layers[value - 1] if value else None

    def linear(self, source: int, weight: Tensor, bias: Tensor | None) -> int:
        below = self.maker(source)
        if isinstance(below, Scale):
            return self.linear(below.source, weight * below.weight, F.linear(below.bias, weight, bias))
        if isinstance(below, Linear) and weight.shape[0] <= _NARROW:
            bias = bias if below.bias is None else F.linear(below.bias, weight, bias)
            return self.linear(below.source, weight @ below.weight, bias)
        if isinstance(below, Add) and weight.shape[0] <= _NARROW:
            return self.add(self.linear(below.source, weight, bias), self.linear(below.other, weight, None))
        return self._append(Linear(source, weight.shape[0], weight, bias))

    def scale(self, source: int, weight: Tensor | None, bias: Tensor | None) -> int:
        """`weight` and `bias` are [width]; None leaves that part out."""
        below = self.maker(source)
        if isinstance(below, (Linear, Scale)):
            if weight is not None:
                factor = weight[:, None] if isinstance(below, Linear) else weight
                below = below._replace(weight=below.weight * factor)
                below = below if below.bias is None else below._replace(bias=below.bias * weight)
            if bias is not None:
                below = below._replace(bias=bias if below.bias is None else below.bias + bias)
            return self._append(below)
        given = weight if bias is None else bias
        if given is None:
            return source
        weight = torch.ones_like(given) if weight is None else weight
        return self._append(Scale(source, len(given), weight, torch.zeros_like(given) if bias is None else bias))

    def add(self, first: int, second: int) -> int:
        a, b = self.maker(first), self.maker(second)
        if isinstance(a, Linear) and isinstance(b, Linear) and a.source == b.source:
            return self.scale(self._append(a._replace(weight=a.weight + b.weight)), None, b.bias)
        return self._append(Add(first, self.width(first), second))

    def activation(self, source: int, function: Function, slope: float = 0.0) -> int:
        return self._append(Activation(source, self.width(source), function, float(slope)))

    def norm(self, source: int, centered: bool, share: float, epsilon: float, floor: float) -> int:
        return self._append(Norm(source, self.width(source), centered, float(share), float(epsilon), float(floor)))

    def finish(self, output: int) -> tuple[Layer, ...]:
        """The layers that `output` needs, numbered afresh."""
        needed = {0, output}
        for value in range(output, 0, -1):
            if value in needed:
                needed.update(sources(self._layers[value - 1]))
        if len(needed) == output + 1:
            return tuple(self._layers[:output])
        numbers = {value: number for number, value in enumerate(sorted(needed))}
        return tuple(renumbered(self._layers[value - 1], numbers.__getitem__) for value in numbers if value)

    def _append(self, layer: Layer) -> int:
        self._layers.append(layer)
        return len(self._layers)


def second_less_first(layers: tuple[Layer, ...], like: Tensor) -> tuple[Layer, ...]:
    """Turns a network's two logits into one. `like` is any input of the network."""
    last = layers[-1]
    if isinstance(last, Linear):
        bias = None if last.bias is None else last.bias.diff()
        return *layers[:-1], Linear(last.source, 1, last.weight.diff(dim=0), bias)
    builder = GraphBuilder(like.shape[1], layers)
    signs = torch.arange(-1, 2, 2, dtype=torch.promote_types(like.dtype, torch.float32), device=like.device)
    return builder.finish(builder.linear(len(layers), signs[None], None))
