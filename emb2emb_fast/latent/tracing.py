"""Finds out whether a user's module is a plain chain of Linear layers and (leaky) ReLUs.

The module runs once on a stand-in that knows only those operations. Unlike torch.fx, this patches
nothing global, so other threads may go on using their modules.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from emb2emb_fast.latent.networks import SIGMOIDS, eval_view, unwrap

Chain = tuple[tuple[nn.Linear, float], ...]  # each Linear, and the slope of the activation after it

_LAYERS = (nn.Linear, nn.ReLU, nn.LeakyReLU, nn.Dropout, nn.Sigmoid)
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_DROPOUTS = (F.dropout, F.alpha_dropout)
_PLAIN_VALUES = (bool, int, float, str, type(None))


class _NotAChain(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _NotAChain


class _Probe:
    """Stands in for a batch, and records the layers that it has passed."""

    def __init__(self, linears: dict[int, nn.Linear], chain: Chain = (), ended: str = "") -> None:
        self.linears, self.chain = linears, chain
        self.ended = ended  # by "squeeze" or "sigmoid", after which no layer may come

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> "_Probe":
        probe, *rest = args
        _require(isinstance(probe, cls))
        name = "sigmoid" if func in SIGMOIDS else "dropout" if func in _DROPOUTS else func.__name__
        return getattr(probe, name)(*rest, **kwargs or {})

    def _next(self, chain: Chain, ended: str = "", inplace: bool = False) -> "_Probe":
        if inplace:
            self.chain = chain
        return self if inplace else _Probe(self.linears, chain, ended)

    def linear(self, weight: torch.Tensor, bias: torch.Tensor | None = None) -> "_Probe":
        layer = self.linears[id(weight)]
        _require(not self.ended and bias is layer.bias)
        return self._next((*self.chain, (layer, 1.0)))

    def leaky_relu(self, negative_slope: float = 0.01, inplace: bool = False) -> "_Probe":
        _require(not self.ended and negative_slope >= 0)
        layer, slope = self.chain[-1]
        return self._next((*self.chain[:-1], (layer, slope * negative_slope)), inplace=inplace)

    def relu(self, inplace: bool = False) -> "_Probe":
        return self.leaky_relu(0.0, inplace)

    def dropout(self, p: float = 0.5, training: bool = True, inplace: bool = False) -> "_Probe":
        _require(not training or p == 0)
        return self

    def sigmoid(self) -> "_Probe":
        _require(self.ended != "sigmoid")
        return self._next(self.chain, "sigmoid")

    def squeeze(self, dim: int = -1) -> "_Probe":
        _require(dim in (1, -1))
        return self._next(self.chain, self.ended or "squeeze")

    def view(self, size: int = -1) -> "_Probe":
        _require(size == -1 and self.chain[-1][0].out_features == 1)
        return self.squeeze()

    reshape = view

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> "_Probe":
        _require(end_dim == -1 and start_dim in (0, 1))
        return self if start_dim else self.view()

    def __getitem__(self, index: object) -> "_Probe":
        _require(index in ((slice(None), 0), (Ellipsis, 0)))
        return self.view()


def is_altered(module: nn.Module) -> bool:
    """Whether a hook or a replaced `forward` would run with the module."""
    hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return bool(hooked) or "forward" in module.__dict__


def fingerprint(network: object) -> list[object]:
    """Everything but the weights that a trace depends on. While this is equal, the trace holds."""
    if not isinstance(network, nn.Module):
        return []
    parts: list[object] = [any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS)]
    for _, module in network.named_modules(remove_duplicate=False):
        parts += module, type(module), is_altered(module)
        if type(module) is not nn.Linear:
            parts += [
                value for name, value in vars(module).items() if isinstance(value, _PLAIN_VALUES) and name != "training"
            ]
    return parts


def trace(network: object) -> Chain | None:
    """The network's layers as in eval mode, less a trailing sigmoid, or None if it is anything more."""
    if not isinstance(network, nn.Module) or fingerprint(network)[0]:
        return None
    network = unwrap(network)
    for module in network.modules():
        if is_altered(module) or (isinstance(module, _LAYERS) and type(module) not in _LAYERS):
            return None
    linears = {id(module.weight): module for module in network.modules() if isinstance(module, nn.Linear)}
    try:
        chain: Chain = eval_view(network)(_Probe(linears)).chain
    except Exception:  # whatever the stand-in cannot do, autograd will
        return None
    return chain if chain and chain[-1][1] == 1 else None
