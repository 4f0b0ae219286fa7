"""The fused FGIM search, for networks that are chains of Linear layers and (leaky) ReLUs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops import backends, native
from emb2emb_fast.ops.checks import check_shape
from emb2emb_fast.ops.reference.fgim import FGIMResult, Settings, gaps
from emb2emb_fast.ops.registration import register

_MAX_HIDDEN_LAYERS = 8  # kMaxHiddenLayers in csrc/kernels.h
_MAX_FIRST_UNITS = 8192  # their Gram matrix then takes 256 MB


class Layer(NamedTuple):
    """A Linear, and the slope below zero of the activation after it: 0 for a ReLU, 1 for none."""

    weight: Tensor
    bias: Tensor | None
    slope: float


def backend_for(z: Tensor, classifier: Sequence[Layer], discriminator: Sequence[Layer]) -> str:
    obstacle = None
    if max(len(classifier), len(discriminator)) > _MAX_HIDDEN_LAYERS + 1:
        obstacle = f"a network has more than {_MAX_HIDDEN_LAYERS} hidden layers"
    elif sum(network[0].weight.shape[0] for network in (classifier, discriminator) if network) > _MAX_FIRST_UNITS:
        obstacle = f"the first layers have more than {_MAX_FIRST_UNITS} units"
    return backends.choose("FGIM", [z, *_flatten([*classifier, *discriminator])], obstacle)


def fused_fgim(
    z: Tensor,
    target: Tensor,
    source: Tensor,
    settings: Settings,
    classifier: Sequence[Layer],
    discriminator: Sequence[Layer],
) -> FGIMResult:
    """Search on the CPU kernel. `target` is float64 [B, A], and an absent discriminator is empty."""
    # The kernel works in float32. If the result or the classifier is coarser, it aims that much
    # further, and each success is then checked as the caller would see it.
    margin = max(torch.finfo(z.dtype).eps, torch.finfo(classifier[0].weight.dtype).eps)
    coarse = margin > torch.finfo(torch.float32).eps
    layers = [*classifier, *discriminator]
    network = _flatten(layers), [layer.slope for layer in layers], len(classifier)
    result = FGIMResult(*_search(z, target, source, *network, *settings, margin if coarse else 0.0))
    if not coarse:
        return result
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        x = result.z.to(z.dtype)
        logits = x.to(classifier[0].weight.dtype)
        for layer in classifier:
            logits = F.leaky_relu(F.linear(logits, layer.weight, layer.bias), layer.slope)
        gap = gaps(logits, target)
    return FGIMResult(
        x, result.success & (gap < settings.tolerance), result.steps, result.weight_index, (1 - gap).float()
    )


def _flatten(layers: Sequence[Layer]) -> list[Tensor | None]:
    return [tensor for layer in layers for tensor in (layer.weight, layer.bias)]


def _lay_out_network(name: str, layers: list[Layer], dim: int) -> tuple[Tensor, native.Arguments]:
    """Return the first weight, and the rest as csrc/kernels.h's Network."""
    for number, layer in enumerate(layers):
        check_shape(f"the {name}'s weight {number}", layer.weight, "units", dim)
        check_shape(f"the {name}'s bias {number}", layer.bias, dim := len(layer.weight))
    if len(layers) == 1:
        layers = [*layers, Layer(torch.eye(dim, out=layers[0].weight.new_empty(0)), None, 1.0)]
    weights = [layer.weight for layer in layers]
    biases = [layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias for layer in layers]
    if name == "discriminator" and dim == 2:
        weights[-1], biases[-1] = weights[-1].diff(dim=0), biases[-1].diff()

    reach = weights[-1].square().amax(0)
    hidden = [
        {"width": native.padded_size(len(bias)), "slope": layer.slope, "bias": native.pad(bias, 0)}
        for layer, bias in zip(layers[:-1], biases, strict=False)
    ]
    for number in range(len(hidden) - 1, 0, -1):
        reach = reach @ weights[number].square()
        hidden[number] |= {"weight": native.skew(weights[number]), "transposed": native.skew(weights[number].t())}
    return native.pad(weights[0], 0), {
        "layers": hidden,
        "outputs": len(weights[-1]),
        "output_weight": native.pad(weights[-1], 1),
        "output_bias": biases[-1],
        "reach": native.pad(reach.sqrt(), 0),
    }


def _lay_out(tensors: list[Any], slopes: tuple[float, ...], split: int, dim: int) -> native.Arguments:
    layers = [Layer(*parts) for parts in zip(tensors[::2], tensors[1::2], slopes, strict=True)]
    first, classifier = _lay_out_network("classifier", layers[:split], dim)
    discriminator = None
    if layers[split:]:
        second, discriminator = _lay_out_network("discriminator", layers[split:], dim)
        check_shape("the discriminator's logit", discriminator["output_bias"], 1)
        first = torch.cat([first, second])
    return {
        "classifier": classifier,
        "discriminator": discriminator,
        "padded_dim": native.padded_size(dim),
        "first": native.skew(first),
        "first_packed": native.pack(first),
        "gram": native.skew(first @ first.t()),
    }


def _allocate(z: Tensor, *others: Any) -> tuple[Tensor, ...]:
    per_row = (z.new_empty(z.shape[0], dtype=dtype) for dtype in (torch.bool, torch.int64, torch.int64, torch.float32))
    return z.new_empty(z.shape, dtype=torch.float32), *per_row


def _kernel(
    z: Tensor, target: Tensor, source: Tensor, tensors: list[Tensor | None], slopes: list[float], split: int, *rest: Any
) -> tuple[Tensor, ...]:
    settings, (rows, dim) = Settings(*rest[:-1]), z.shape
    networks = native.derived(_lay_out, tensors, tuple(slopes), split, dim)
    check_shape("target", target, rows, networks["classifier"]["outputs"])
    check_shape("source", source, rows, dim)
    results, start = _allocate(z), native.plain(z)
    native.call(
        "fgim",
        rows=rows,
        dim=dim,
        z=start,
        source=start if source is z else native.plain(source),
        target=target.contiguous(),
        **networks,
        **settings._asdict() | {"weights": target.new_tensor(settings.weights)},
        weight_count=len(settings.weights),
        margin=rest[-1],
        **dict(zip(("out", "success", "steps", "weight_index", "confidence"), results, strict=True)),
    )
    return results


_search = register(
    "fgim",
    "(Tensor z, Tensor target, Tensor source, Tensor?[] tensors, float[] slopes, int split, float[] weights,"
    " int max_steps, float decay, float tolerance, float style_weight, float adversarial_weight, float margin)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _kernel,
    _allocate,
)
