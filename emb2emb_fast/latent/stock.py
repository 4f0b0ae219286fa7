"""Reads a Sequential of torch's own layers without running it, which is several times faster than tracing it."""

from collections.abc import Callable
from typing import Any

from torch import nn

from emb2emb_fast.latent.networks import is_altered
from emb2emb_fast.latent.rules import Rules, Traced

_Rule = Callable[[Rules, Traced, Any], Traced]

_RULES: dict[type[nn.Module], _Rule] = {
    nn.Linear: lambda rules, x, layer: rules.linear(x, layer.weight, layer.bias),
    nn.ReLU: lambda rules, x, layer: rules.relu(x),
    nn.LeakyReLU: lambda rules, x, layer: rules.leaky_relu(x, layer.negative_slope),
    nn.GELU: lambda rules, x, layer: rules.gelu(x, layer.approximate),
    nn.Tanh: lambda rules, x, layer: rules.tanh(x),
    nn.SiLU: lambda rules, x, layer: rules.silu(x),
    nn.SELU: lambda rules, x, layer: rules.selu(x),
    nn.Sigmoid: lambda rules, x, layer: rules.sigmoid(x),
    nn.Dropout: lambda rules, x, layer: x,
    nn.Identity: lambda rules, x, layer: x,
    nn.LayerNorm: lambda rules, x, layer: rules.layer_norm(
        x, layer.normalized_shape, layer.weight, layer.bias, layer.eps
    ),
}


def stock_layers(network: object) -> list[nn.Module] | None:
    """The layers in order, or None if the network is anything more."""
    if not isinstance(network, nn.Module) or is_altered(network):
        return None
    if type(network) in _RULES:
        return [network]
    if type(network).forward is not nn.Sequential.forward:
        return None
    layers: list[nn.Module] = []
    for child in network._modules.values():
        if (own := stock_layers(child)) is None:
            return None
        layers += own
    return layers


def read_layers(layers: list[nn.Module], rules: Rules, x: Traced) -> Traced:
    for layer in layers:
        x = _RULES[type(layer)](rules, x, layer)
    return x
