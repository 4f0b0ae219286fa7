"""The table that tells a program what to do: where things lie in its pool, and the steps of the networks.

A place in a pool is counted in chunks, and one among the parameters in units of DEPTH numbers. The kernel multiplies
them out, which tells the compiler that its loads are aligned.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from emb2emb_fast.ops.layers import Activation, Add, Function, Layer, Linear, Norm, Scale, sources

SLOTS, CHUNK, DEPTH = 32, 128, 32  # the rows in a pool, the numbers of a row taken at once, and a product's stride
ABSENT = -1
FUNCTIONS: tuple[Function, ...] = get_args(Function)
GOALS = "logits", "value", "class", "other"
PRODUCT, THIN_PRODUCT, POINTWISE = range(3)
# Vectors of the input's size open a pool, in this order. The last is the first of one for each aspect.
VECTORS = "x", "z", "source", "lower", "upper", "gradient", "side", "base", "next", "last_step", "slab"
ASPECT_SCALARS = 6  # score, size, low, high, pad and multiplier

_THIN = 4  # outputs; a tile of so few would be nearly all padding
_NORM_SCALARS = 3


class Header(NamedTuple):
    dim: int
    chunks: int  # of a vector
    pool_chunks: int
    classifier_steps: int
    all_steps: int  # the discriminator's follow the classifier's
    goal: int
    aspects: int
    seeds: int  # the gradient at the classifier's outputs, before it is scaled
    scalars: int
    has_box: int
    has_radius: int
    max_norm: int
    sphere: int


class Step(NamedTuple):
    """A layer, with the activation after it. Its `gradient` is taken before that activation."""

    kind: int
    width: int
    source_width: int
    source: int
    value: int
    gradient: int
    slopes: int = ABSENT
    function: int = ABSENT
    slope: float = 0.0
    weight: int = ABSENT
    transposed: int = ABSENT
    bias: int = ABSENT
    other: int = ABSENT
    statistics: int = ABSENT  # of a norm
    centered: int = 0
    share: float = 0.0
    epsilon: float = 0.0
    floor: float = 0.0
    # Where the gradient goes, through which slopes, and whether a later step has put one there. Then so for `other`.
    source_gradient: int = ABSENT
    source_slopes: int = ABSENT
    source_adds: int = 0
    other_gradient: int = ABSENT
    other_slopes: int = ABSENT
    other_adds: int = 0


def chunks(size: int) -> int:
    return -(-size // CHUNK)


class Plan:
    """Takes the networks one after the other."""

    def __init__(self, dim: int, slabs: int) -> None:
        self.dim, self.steps = dim, list[Step]()
        self.pool_chunks = (VECTORS.index("slab") + slabs if slabs else VECTORS.index("base")) * chunks(dim)
        self._parameters: list[tuple[Tensor, int, int]] = []  # each matrix, its place and the stride of its rows
        self._parameter_count = 0

    def room(self, size: int) -> int:
        """The place of `size` more numbers for each slot."""
        place = self.pool_chunks
        self.pool_chunks += chunks(size)
        return place

    def add_network(self, layers: Sequence[Layer], gradient_vector: str) -> None:
        input_gradient = VECTORS.index(gradient_vector) * chunks(self.dim)
        made = {0: Step(POINTWISE, self.dim, self.dim, source=ABSENT, value=0, gradient=input_gradient)}
        fused = _fused(layers)
        normalized = {layer.source for layer in layers if isinstance(layer, Norm)}
        for number, (layer, activation) in fused.items():
            value = self.room(layer.width)
            # A gradient can take its value's place, which helps a pool stay in the cache, unless that is read again.
            gradient = self.room(layer.width) if number in normalized or number == len(layers) else value
            source = made[layer.source]
            step = Step(POINTWISE, layer.width, source.width, source.value, value, gradient)
            if isinstance(layer, Add):
                step = step._replace(other=made[layer.other].value)
            if activation is not None:
                function = FUNCTIONS.index(activation.function)
                step = step._replace(slopes=self.room(layer.width), function=function, slope=float(activation.slope))
            made[number] = self._with_parameters(step, layer)

        reached: set[int] = set()
        for number, (layer, _) in reversed(fused.items()):
            for role, read in zip(("source", "other"), sources(layer), strict=False):
                sink = {"gradient": made[read].gradient, "slopes": made[read].slopes, "adds": read in reached}
                made[number] = made[number]._replace(**{f"{role}_{name}": part for name, part in sink.items()})
                reached.add(read)
        self.steps += [made[number] for number in fused]

    def table(self, header: Header) -> tuple[int, ...]:
        """In int32, with each float as its bits."""
        fields = [field for record in (header, *self.steps) for field in record]
        return tuple(int(np.float32(field).view(np.int32) if isinstance(field, float) else field) for field in fields)

    def parameters(self, like: Tensor) -> Tensor:
        """The present weights in one tensor, each row filled out with zeros."""
        packed = like.new_zeros(max(self._parameter_count, 1), dtype=torch.float32)
        for matrix, place, stride in self._parameters:
            packed.as_strided(matrix.shape, (stride, 1), packed.storage_offset() + place).copy_(matrix)
        return packed

    def _with_parameters(self, step: Step, layer: Layer) -> Step:
        if isinstance(layer, Norm):
            step = step._replace(statistics=self.room(_NORM_SCALARS), centered=layer.centered)
            return step._replace(share=float(layer.share), epsilon=float(layer.epsilon), floor=float(layer.floor))
        if isinstance(layer, Scale):
            return step._replace(weight=self._place(layer.weight[None]), bias=self._place(layer.bias[None]))
        if not isinstance(layer, Linear):
            return step
        return step._replace(
            kind=THIN_PRODUCT if layer.width <= _THIN else PRODUCT,
            weight=self._place(layer.weight),
            transposed=self._place(layer.weight.t()),  # tensor cores want each operand's depth contiguous
            bias=ABSENT if layer.bias is None else self._place(layer.bias[None]),
        )

    def _place(self, matrix: Tensor) -> int:
        place = self._parameter_count
        stride = -(-matrix.shape[1] // DEPTH) * DEPTH
        self._parameters.append((matrix, place, stride))
        self._parameter_count += len(matrix) * stride
        return place // DEPTH


def _fused(layers: Sequence[Layer]) -> dict[int, tuple[Layer, Activation | None]]:
    """The layers that the output depends on, by the value that each makes together with its activation."""
    readers = Counter({len(layers): 1})
    for number in range(len(layers), 0, -1):
        if readers[number]:
            readers.update(sources(layers[number - 1]))
    fused: dict[int, tuple[Layer, Activation | None]] = {}
    for number, layer in enumerate(layers, 1):
        if not readers[number]:
            continue
        if not isinstance(layer, Activation):
            fused[number] = layer, None
        elif layer.source in fused and readers[layer.source] == 1 and fused[layer.source][1] is None:
            fused[number] = fused.pop(layer.source)[0], layer
        else:
            fused[number] = layer, layer
    return fused
