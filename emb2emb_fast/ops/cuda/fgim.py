from collections.abc import Sequence
from functools import partial

import torch

from emb2emb_fast.ops import chains
from emb2emb_fast.ops.chains import Layer
from emb2emb_fast.ops.cuda.launch import SHARED_FLOATS, launch
from emb2emb_fast.ops.native import Arguments

_THREADS = 128
_FEW_ROWS = 256  # up to here one launch does all; for more, cuBLAS takes the dense products


def fits(networks: Sequence[Sequence[Layer]]) -> bool:
    """Whether a row's state fits in shared memory."""
    joint = sum(network[0].weight.shape[0] for network in networks)
    units = sum(layer.weight.shape[0] for network in networks for layer in network)
    return (2 + len(networks)) * joint + 5 * units + units // 32 <= SHARED_FLOATS


def search(problem: Arguments, classifier: Sequence[Layer], discriminator: Sequence[Layer]) -> None:
    """Fill the results in `problem`."""
    z, source, split = problem["z"], problem["source"], len(classifier[0].weight)
    first = torch.cat([classifier[0].weight, discriminator[0].weight]) if discriminator else classifier[0].weight
    gram, y = first @ first.t(), z @ first.t()
    p, own_source = torch.empty_like(y), problem["style_weight"] != 1 and source is not z
    simple = len(classifier) == 2 and len(classifier[1].weight) == 1  # the kernel takes the magnitudes itself
    run = partial(
        launch,
        "fgim",
        z,
        len(z),
        _THREADS,
        **problem,
        dim=z.shape[1],
        classifier=_network(classifier) | {"reach": classifier[1].weight if simple else chains.reach(classifier)},
        discriminator=_network(discriminator) | {"reach": None} if discriminator else None,
        gram=gram,
        y_start=y,
        y_source=source @ first.t() if own_source else y,
        p=p,
        first=None,
        first_delta=None,
        classifier_pull=None,
        discriminator_pull=None,
    )
    if len(z) <= _FEW_ROWS:
        run(first=first)
        return
    run(first_delta=p.zero_())
    pulls = {"classifier_pull": p[:, :split] @ gram[:split]}
    run(**pulls, discriminator_pull=p[:, split:] @ gram[split:] if discriminator else None)
    problem["out"].addmm_(p, first)


def _network(chain: Sequence[Layer]) -> Arguments:
    hidden = [
        {"width": len(bias), "slope": slope, "bias": bias}
        | {"weight": weight if number else None, "transposed": weight.t().contiguous() if number else None}
        for number, (weight, bias, slope) in enumerate(chain[:-1])
    ]
    last = chain[-1]
    return {"layers": hidden, "outputs": len(last.weight), "output_weight": last.weight, "output_bias": last.bias}
