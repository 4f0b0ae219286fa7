"""A mapping's training loss with the gradients of its weights and of its discriminator's, on the CPU."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops import native
from emb2emb_fast.ops.fgim_dense import lay_out
from emb2emb_fast.ops.layers import Layer, Linear


class LossWeights(NamedTuple):
    """Each term's factor for one row."""

    style_weight: float
    cosine_weight: float
    adversarial_weight: float
    own_weight: float  # of the discriminator's own loss


class Tape:
    """For each Linear of a network and each row, its input and the gradient at its output, side by side."""

    def __init__(self, layers: Sequence[Layer], rows: int) -> None:
        self._linears = [layer for layer in layers if isinstance(layer, Linear)]
        self._widths = [size for layer in self._linears for size in (layer.weight.shape[1], layer.width)]
        self.numbers = self._linears[0].weight.new_empty(rows, sum(self._widths))

    def write_gradients(self) -> None:
        """Into the `.grad` that each weight and bias already has."""
        parts = self.numbers.split(self._widths, 1)
        for layer, inputs, deltas in zip(self._linears, parts[::2], parts[1::2], strict=True):
            torch.mm(deltas.t(), inputs, out=layer.weight.grad)
            if layer.bias is not None:
                torch.sum(deltas, 0, out=layer.bias.grad)


@torch.no_grad()
def mapping_loss(
    z: Tensor,
    goal: Tensor,
    target: Tensor | None,
    mappings: Sequence[Sequence[Layer]],
    classifier: Sequence[Layer],
    discriminator: Sequence[Layer],
    weights: LossWeights,
) -> Tensor:
    """z and goal are [S, B, d], with B rows for each mapping, and `target` is [S, B, A] if there is a classifier."""
    count, rows, dim = z.shape
    losses, discriminator_tape = z.new_empty(count, rows), Tape(discriminator, 2 * count * rows)
    judges = {"classifier": list(map(lay_out, classifier)), "discriminator": list(map(lay_out, discriminator))}
    for number, mapping in enumerate(mappings):
        tape = Tape(mapping, rows)
        native.call(
            "mapping_loss",
            rows=rows,
            dim=dim,
            z=z[number].contiguous(),
            goal=goal[number].contiguous(),
            target=None if target is None else target[number].contiguous(),
            mapping=list(map(lay_out, mapping)),
            mapping_tape=tape.numbers,
            discriminator_tape=discriminator_tape.numbers[2 * rows * number :],
            loss=losses[number],
            **judges,
            **weights._asdict(),
        )
        tape.write_gradients()
    discriminator_tape.write_gradients()
    return losses.sum()
