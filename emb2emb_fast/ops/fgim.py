"""The fused FGIM search, for networks that are chains of Linear layers and (leaky) ReLUs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops import backends, chains, gpu, native
from emb2emb_fast.ops.chains import Layer
from emb2emb_fast.ops.checks import check_shape
from emb2emb_fast.ops.cuda import fgim as cuda
from emb2emb_fast.ops.reference.fgim import FGIMResult, Settings, gaps
from emb2emb_fast.ops.registration import register

_MAX_HIDDEN_LAYERS = 8  # kMaxHiddenLayers in csrc/kernels.h
_MAX_FIRST_UNITS = 8192  # their Gram matrix then takes 256 MB
_MAX_TRITON_UNITS = 4096
_TF32_EPS = 2.0**-10


def backend_for(z: Tensor, classifier: Sequence[Layer], discriminator: Sequence[Layer], style_weight: float) -> str:
    obstacle, networks = None, [network for network in (classifier, discriminator) if network]
    if max(len(classifier), len(discriminator)) > _MAX_HIDDEN_LAYERS + 1:
        obstacle = f"a network has more than {_MAX_HIDDEN_LAYERS} hidden layers"
    elif (units := sum(network[0].weight.shape[0] for network in networks)) > _MAX_FIRST_UNITS:
        obstacle = f"the first layers have more than {_MAX_FIRST_UNITS} units"
    kernels = ["cuda"] if obstacle is None and cuda.fits(networks) else []
    simple = len(classifier) <= 2 and classifier[-1].weight.shape[0] == 1 and style_weight == 1 and not discriminator
    if obstacle is None and simple and units <= _MAX_TRITON_UNITS:
        kernels.append("triton")
    return backends.choose("FGIM", [z, *chains.flatten([*classifier, *discriminator])], obstacle, kernels)


def fused_fgim(
    backend: str,
    z: Tensor,
    target: Tensor,
    source: Tensor,
    settings: Settings,
    classifier: Sequence[Layer],
    discriminator: Sequence[Layer],
) -> FGIMResult:
    """`target` is float64 [B, A], and an absent discriminator is empty."""
    layers = [*classifier, *discriminator]
    networks = chains.flatten(layers), [layer.slope for layer in layers], len(classifier)
    return FGIMResult(*_search(backend, z, target, source, *networks, *settings))


def _kernel(
    backend: str,
    z: Tensor,
    target: Tensor,
    source: Tensor,
    tensors: list[Any],
    slopes: list[float],
    split: int,
    *numbers: Any,
) -> tuple[Tensor, ...]:
    settings, (rows, dim) = Settings(*numbers), z.shape
    check_shape("target", target, rows, len(tensors[2 * split - 2]))
    check_shape("source", source, rows, dim)
    # The kernels work in float32. If the result, the classifier or cuBLAS is coarser, they aim that much
    # further, and each success is then checked as the caller would see it.
    margin = max(torch.finfo(z.dtype).eps, torch.finfo(tensors[0].dtype).eps, _TF32_EPS * gpu.allows_tf32(z))
    margin *= margin > torch.finfo(torch.float32).eps
    start, results = native.plain(z), chains.new_results(z)
    problem: native.Arguments = settings._asdict() | {"margin": margin} | results
    problem |= {"z": start, "source": start if source is z else native.plain(source), "target": target.contiguous()}
    if backend == "cpu":
        problem |= native.derived(_lay_out, tensors, tuple(slopes), split, dim)
        problem["weights"] = target.new_tensor(settings.weights)
        native.call("fgim", rows=rows, dim=dim, weight_count=len(settings.weights), **problem)
    else:
        with gpu.on_device_of(z):
            _search_on_gpu(backend, problem, *_prepare(tensors, slopes, split, dim))
    if not margin:
        return tuple(results.values())
    return _confirm(FGIMResult(*results.values()), z.dtype, chains.unflatten(tensors, slopes)[:split], target, settings)


def _search_on_gpu(backend: str, problem: native.Arguments, classifier: list[Layer], rest: list[Layer]) -> None:
    if backend == "cuda":
        cuda.search(problem, classifier, rest)
    else:
        from emb2emb_fast.ops.triton import fgim as triton

        triton.search(problem, classifier)


def _confirm(
    result: FGIMResult, dtype: torch.dtype, classifier: Sequence[Layer], target: Tensor, settings: Settings
) -> tuple[Tensor, ...]:
    with torch.autocast(target.device.type, enabled=False):
        logits = (x := result.z.to(dtype)).to(classifier[0].weight.dtype)
        for layer in classifier:
            logits = F.leaky_relu(F.linear(logits, layer.weight, layer.bias), layer.slope)
        gap = gaps(logits, target)
    return x, result.success & (gap < settings.tolerance), result.steps, result.weight_index, (1 - gap).float()


def _prepare(tensors: list[Any], slopes: Sequence[float], split: int, dim: int) -> tuple[list[Layer], list[Layer]]:
    layers = chains.unflatten(tensors, slopes)
    return chains.prepare("classifier", layers[:split], dim), chains.prepare("discriminator", layers[split:], dim)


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


def _lay_out(tensors: list[Any], slopes: tuple[float, ...], split: int, dim: int) -> native.Arguments:
    classifier, discriminator = _prepare(tensors, slopes, split, dim)
    first = torch.cat([native.pad(chain[0].weight, 0) for chain in (classifier, discriminator) if chain])
    return {
        "classifier": _lay_out_network(classifier),
        "discriminator": _lay_out_network(discriminator) if discriminator else None,
        "padded_dim": native.padded_size(dim),
        "first": native.space_rows(first),
        "first_packed": native.pack(first),
        "gram": native.space_rows(first @ first.t()),
    }


_search = register(
    "fgim",
    "(str backend, Tensor z, Tensor target, Tensor source, Tensor?[] tensors, float[] slopes, int split,"
    " float[] weights, int max_steps, float decay, float tolerance, float style_weight, float adversarial_weight)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _kernel,
    lambda backend, z, *_: tuple(chains.new_results(z, z.dtype).values()),
)
