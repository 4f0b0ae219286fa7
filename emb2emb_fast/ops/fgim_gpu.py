"""FGIM on a GPU: which kernels take a search, and running one."""

from collections.abc import Sequence

import torch

from emb2emb_fast.ops import backends, chains, fgim_relu, gpu, native
from emb2emb_fast.ops.catalogue import FLOOR
from emb2emb_fast.ops.cuda import fgim as cuda
from emb2emb_fast.ops.fgim_relu import Chains
from emb2emb_fast.ops.layers import Layer, Linear
from emb2emb_fast.ops.portable import fgim as portable
from emb2emb_fast.ops.reference import fgim_nearest
from emb2emb_fast.ops.reference.fgim import Found, Problem, Settings, new_found, with_distance

_MOST_TRITON_UNITS = 4096
_LARGE_HEAD = 1_000_000  # weights; each pool of rows reads them all at every step
_MOST_TILED_NUMBERS = 1 << 24  # in all the weights, or in one row's gradients; the kernel counts in 32 bits


def offer(
    classifier: Sequence[Layer], discriminator: Sequence[Layer], settings: Settings, relu: Chains | None, dim: int
) -> tuple[str, list[str]]:
    """The operation in the catalogue whose timings stand for this search, and the kernels that take it."""
    size = sum(layer.weight.numel() for layer in (*classifier, *discriminator) if isinstance(layer, Linear))
    tiles = ["tiles"] if max(size, classifier[-1].width * dim) <= _MOST_TILED_NUMBERS else []
    if not settings.weights:
        return "nearest-point FGIM", tiles
    dense = [*tiles, "graph", FLOOR]
    if relu is None:
        return "FGIM on a large head" if size > _LARGE_HEAD else "FGIM on any head", dense
    by_cuda = ["cuda"] if cuda.fits([network for network in relu if network]) else []
    if discriminator or settings.style_weight != 1 or len(relu[0]) > 2 or classifier[-1].width > 1:
        return "full-loss FGIM", [*by_cuda, *dense]
    by_triton = ["triton"] if len(relu[0][0].weight) <= _MOST_TRITON_UNITS else []
    return "FGIM", [*by_cuda, *by_triton, *dense]


def search(
    kernel: str,
    problem: Problem,
    margin: float,
    classifier: Sequence[Layer],
    discriminator: Sequence[Layer],
    relu: Chains | None,
) -> tuple[Found, bool]:
    """The answer in float32, and whether the search itself has allowed for its rounding."""

    def by_kernel() -> tuple[Found, bool]:
        if kernel == "graph":
            return by_pytorch(graphed=True)
        if kernel == "tiles":
            from emb2emb_fast.ops.triton.dense import launch

            return launch.search(problem, margin, classifier, discriminator), True
        assert relu is not None
        return _search_through_gram(kernel, problem, margin, *relu), fgim_relu.is_sure(problem)

    def by_pytorch(graphed: bool = False) -> tuple[Found, bool]:
        head = portable.fit_for_autograd(classifier)
        critic = portable.fit_for_autograd(discriminator)
        if problem.settings.weights:
            return portable.search(problem, head, critic, graphed), False
        with torch.enable_grad():
            return fgim_nearest.search(problem._replace(z=problem.z.float()), portable.networks_of(head, critic)), False

    operation, _ = offer(classifier, discriminator, problem.settings, relu, problem.z.shape[1])
    with gpu.on_device_of(problem.z), torch.inference_mode(False), torch.no_grad():
        found, is_sure = by_pytorch() if kernel == FLOOR else backends.attempt(operation, kernel, by_kernel, by_pytorch)
    return with_distance(found, problem), is_sure


def _search_through_gram(
    kernel: str,
    problem: Problem,
    margin: float,
    classifier: Sequence[chains.Layer],
    discriminator: Sequence[chains.Layer],
) -> Found:
    z, found = native.plain(problem.z), new_found(problem.z)
    arguments: native.Arguments = problem.settings._asdict() | found._asdict() | {"margin": margin, "z": z}
    arguments["source"] = z if problem.source is problem.z else native.plain(problem.source)
    arguments["target"] = problem.goal.target.contiguous()
    del arguments["distance"]
    classifier = chains.prepare("classifier", classifier, z.shape[1])
    if kernel == "cuda":
        cuda.search(arguments, classifier, chains.prepare("discriminator", discriminator, z.shape[1]))
    else:
        from emb2emb_fast.ops.triton import fgim as triton

        triton.search(arguments, classifier)
    return found
