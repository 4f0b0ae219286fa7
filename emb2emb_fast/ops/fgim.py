"""The fused FGIM search: which back end takes it, and which of that back end's kernels."""

from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops import backends, chains, fgim_dense, fgim_gpu, fgim_relu, gpu
from emb2emb_fast.ops.gram import Account
from emb2emb_fast.ops.layers import Graph
from emb2emb_fast.ops.reference.fgim import Found, Problem, Settings

_TF32_EPS = 2.0**-10
_FLOAT32_EPS = torch.finfo(torch.float32).eps


class Case(NamedTuple):
    """All that the choice of a kernel depends on. An absent discriminator has no layers."""

    classifier: Graph
    discriminator: Graph
    settings: Settings
    is_plain: bool  # the goal is on logits, and there is no constraint

    @property
    def constants(self) -> tuple[Tensor, ...]:
        return *self.classifier.constants, *self.discriminator.constants

    def relu_chains(self) -> fgim_relu.Chains | None:
        """Both networks, if this is a case for the ReLU kernels."""
        if not self.is_plain or not self.settings.weights:
            return None
        classifier, discriminator = chains.as_chain(self.classifier.layers), chains.as_chain(self.discriminator.layers)
        if classifier is None or discriminator is None or not fgim_relu.fits(classifier, discriminator):
            return None
        return classifier, discriminator


def backend_for(z: Tensor, case: Case) -> str:
    """Either "cpu", "reference", or one of a GPU's kernels."""
    if z.is_cpu and not backends.is_forced():
        return backends.choose("FGIM", [z, *case.constants])
    networks = case.classifier.layers, case.discriminator.layers
    operation, kernels = fgim_gpu.offer(*networks, case.settings, case.relu_chains(), z.shape[1])
    return backends.choose(operation, [z, *case.constants], None, kernels)


def coarseness(z: Tensor, case: Case) -> float:
    """The precision of the result, the networks or cuBLAS, if one is coarser than the kernels' float32; else 0."""
    dtypes = {z.dtype, *(constant.dtype for constant in case.constants)}
    eps = max(_TF32_EPS * gpu.allows_tf32(z), *(torch.finfo(dtype).eps for dtype in dtypes))
    return eps if eps > _FLOAT32_EPS else 0.0


def fused_fgim(backend: str, problem: Problem, case: Case) -> tuple[Found, bool]:
    """The answer in float32, and whether its successes are sure to hold under the real classifier."""
    margin, networks = coarseness(problem.z, case), case.relu_chains()
    if backend == "cpu":
        found, is_sure = _search_on_cpu(problem, margin, case, networks)
    else:
        layers = case.classifier.layers, case.discriminator.layers
        found, is_sure = fgim_gpu.search(backend, problem, margin, *layers, networks)
    return found, is_sure and not margin


def _search_on_cpu(
    problem: Problem, margin: float, case: Case, networks: fgim_relu.Chains | None
) -> tuple[Found, bool]:
    (rows, dim), settings, layers = problem.z.shape, problem.settings, case.classifier.layers
    descends_freely = settings.weights and problem.region.is_free and not problem.region.max_norm
    only_classifier = settings.style_weight == 1 and not case.discriminator.layers
    account, found, is_sure = None, None, True
    if networks is not None:
        account = Account(
            case.constants[0], [network[end].weight for network in networks if network for end in (0, -1)]
        )
        if account.pays(rows, fgim_relu.first_units(*networks), dim, relu=True):
            found, is_sure = fgim_relu.search_on_cpu(problem, margin, *networks, account), fgim_relu.is_sure(problem)
    elif descends_freely and only_classifier and (first := fgim_dense.sole_first_linear(layers)) is not None:
        account = Account(case.constants[0], [first.weight])
        if account.pays(rows, first.width, dim, relu=False):
            found = fgim_dense.search_through_gram(problem, margin, first, layers[1:], account)
    if found is None:
        found = fgim_dense.search(problem, margin, layers, case.discriminator.layers)
    if account is not None:
        account.count_steps(found, problem)
    return found, is_sure
