"""A mapping's training loss on the CPU, with the tapes that hold its gradients and its discriminator's."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from emb2emb_fast.ops import native
from emb2emb_fast.ops.adamw import Tape
from emb2emb_fast.ops.fgim_dense import lay_out
from emb2emb_fast.ops.layers import Layer


class LossWeights(NamedTuple):
    """Each term's factor for one row."""

    style_weight: float
    cosine_weight: float
    adversarial_weight: float
    own_weight: float  # of the discriminator's own loss


def mapping_loss(
    z: Tensor,
    goal: Tensor,
    target: Tensor | None,
    mappings: Sequence[Sequence[Layer]],
    classifier: Sequence[Layer],
    discriminator: Sequence[Layer],
    weights: LossWeights,
) -> tuple[Tensor, list[Tape]]:
    """z and goal are [S, B, d], with B rows for each mapping, and `target` is [S, B, A] if there is a classifier."""
    count, rows, dim = z.shape
    losses, discriminator_tape = z.new_empty(count, rows), Tape(discriminator, 2 * count * rows)
    judges = {"classifier": list(map(lay_out, classifier)), "discriminator": list(map(lay_out, discriminator))}
    tapes = [Tape(mapping, rows) for mapping in mappings]
    for number, (mapping, tape) in enumerate(zip(mappings, tapes, strict=True)):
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
    return losses.sum(), [*tapes, discriminator_tape]
