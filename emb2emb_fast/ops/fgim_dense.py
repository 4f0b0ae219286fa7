"""FGIM on the CPU for any network of typed layers, with any goal and any constraints."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops import native
from emb2emb_fast.ops.fgim_arguments import search_arguments
from emb2emb_fast.ops.gram import Account, gram_matrix
from emb2emb_fast.ops.layers import Layer, Linear, Scale, renumbered, sources
from emb2emb_fast.ops.reference.fgim import Found, Problem, new_found


def search(
    problem: Problem,
    margin: float,
    classifier: Sequence[Layer],
    discriminator: Sequence[Layer] = (),
    gram: Tensor | None = None,
) -> Found:
    found = new_found(problem.z)
    region = {name: _plain(part) for name, part in problem.region._asdict().items()}
    native.call(
        "fgim_dense",
        **search_arguments(problem, margin, found),
        classifier=[lay_out(layer) for layer in classifier],
        discriminator=[lay_out(layer) for layer in discriminator],
        goal=problem.goal.kind,
        region=region,
        gram=gram,
    )
    return found


def sole_first_linear(layers: Sequence[Layer]) -> Linear | None:
    """The Linear through which everything else reads the input, if there is one."""
    first, *rest = layers
    return first if isinstance(first, Linear) and rest and all(0 not in sources(layer) for layer in rest) else None


def search_through_gram(
    problem: Problem, margin: float, first: Linear, rest: Sequence[Layer], account: Account
) -> Found:
    """The ladder on the first layer's outputs. x is built once, at the end."""
    z = native.plain(problem.z)
    gram = account.tables(_gram, [first.weight])["gram"]
    y = F.linear(z, first.weight, first.bias)
    above = [renumbered(layer, lambda value: value - 1) for layer in rest]
    found = search(problem._replace(z=y, source=y), margin, above, gram=gram)
    move = found.out @ first.weight
    torch.linalg.vector_norm(move, dim=1, out=found.distance)
    return found._replace(out=move.add_(z))


def _gram(weights: Sequence[Tensor]) -> native.Arguments:
    return {"gram": gram_matrix(native.pad(weights[0], 1))}


def _plain(value: object) -> object:
    return native.plain(value) if isinstance(value, Tensor) else value


def lay_out(layer: Layer) -> native.Arguments:
    """As csrc/kernels.h's Layer."""
    fields = layer._asdict()
    fields["kind"] = type(layer).__name__
    if isinstance(layer, Linear):
        fields["weight"] = native.pad(layer.weight, 1)
    elif isinstance(layer, Scale):
        fields["weight"] = layer.weight.contiguous()
    if isinstance(layer, (Linear, Scale)) and layer.bias is not None:
        fields["bias"] = layer.bias.contiguous()
    return fields
