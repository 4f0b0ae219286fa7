"""FGIM's ladder for ReLU networks, on kernels that read the Gram matrix only where a unit flips."""

from collections.abc import Sequence

import torch
from torch import Tensor

from emb2emb_fast.ops import chains, native
from emb2emb_fast.ops.chains import Layer
from emb2emb_fast.ops.fgim_arguments import search_arguments
from emb2emb_fast.ops.gram import MAX_UNITS, Account, gram_matrix
from emb2emb_fast.ops.reference.fgim import Found, Problem, new_found

Chains = tuple[list[Layer], list[Layer]]  # the classifier and the discriminator

_MAX_HIDDEN_LAYERS = 8  # kMaxHiddenLayers in csrc/kernels.h


def first_units(classifier: Sequence[Layer], discriminator: Sequence[Layer]) -> int:
    return sum(network[0].weight.shape[0] for network in (classifier, discriminator) if network)


def fits(classifier: Sequence[Layer], discriminator: Sequence[Layer]) -> bool:
    depth = max(len(classifier), len(discriminator)) - 1
    return depth <= _MAX_HIDDEN_LAYERS and first_units(classifier, discriminator) <= MAX_UNITS


def is_sure(problem: Problem) -> bool:
    """Whether successes need no check. The kernels follow the cosine through sums that can cancel."""
    return problem.settings.style_weight == 1


def search_on_cpu(
    problem: Problem, margin: float, classifier: Sequence[Layer], discriminator: Sequence[Layer], account: Account
) -> Found:
    layers, found = [*classifier, *discriminator], new_found(problem.z)
    slopes = tuple(layer.slope for layer in layers)
    tables = account.tables(_lay_out, chains.flatten(layers), slopes, len(classifier), problem.z.shape[1])
    native.call("fgim", **search_arguments(problem, margin, found), **tables)
    return found


def _lay_out_network(chain: Sequence[Layer]) -> native.Arguments:
    """As csrc/kernels.h's Network."""
    hidden = [
        {"width": native.padded_size(len(bias)), "slope": slope, "bias": native.pad(bias, 0)}
        | {
            "weight": native.space_rows(weight) if number else None,
            "transposed": native.space_rows(weight.t()) if number else None,
        }
        for number, (weight, bias, slope) in enumerate(chain[:-1])
    ]
    return {
        "layers": hidden,
        "outputs": len(chain[-1].weight),
        "output_weight": native.pad(chain[-1].weight, 1),
        "output_bias": chain[-1].bias,
        "reach": native.pad(chains.reach(chain), 0),
    }


def _lay_out(tensors: list[Tensor | None], slopes: tuple[float, ...], split: int, dim: int) -> native.Arguments:
    layers = chains.unflatten(tensors, slopes)
    classifier = chains.prepare("classifier", layers[:split], dim)
    discriminator = chains.prepare("discriminator", layers[split:], dim)
    parts = [native.pad(chain[0].weight, 0) for chain in (classifier, discriminator) if chain]
    first = torch.cat(parts) if discriminator else parts[0]
    return {
        "classifier": _lay_out_network(classifier),
        "discriminator": _lay_out_network(discriminator) if discriminator else None,
        "first": native.space_rows(first),
        "first_packed": native.pack(first),
        "gram": gram_matrix(native.pad(first, 1)),
    }
