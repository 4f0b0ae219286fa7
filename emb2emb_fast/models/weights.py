"""Filling a module with stored weights, when the sizes that it is built from cannot be trusted."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.checks import check_shape

_Module = TypeVar("_Module", bound=nn.Module)
_DRAWS = {nn.init.normal_, nn.init.uniform_, nn.init.kaiming_uniform_, Tensor.normal_, Tensor.uniform_}


class _NoDraws(TorchFunctionMode):
    """Skips random initialisation, which would use up numbers that the caller may count on.

    The meta device alone does not serve: its first normal draw imports the compiler, which takes seconds.
    """

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DRAWS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


def distinct_weights(module: nn.Module) -> dict[str, Tensor]:
    """The state dict, with a tied weight under its first name alone."""
    first = {id(tensor): (name, tensor) for name, tensor in reversed(module.state_dict(keep_vars=True).items())}
    return dict(first.values())


def _untied(module: _Module, stored: Mapping[str, Tensor]) -> _Module:
    """A weight that was stored under its own name is its own, though `transformers` ties it to another."""
    for name in (stored.keys() & module.state_dict().keys()) - distinct_weights(module).keys():
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, nn.Parameter(torch.empty_like(module.get_parameter(name))))
    return module


def load_checked(build: Callable[[], _Module], tensors: Mapping[str, Tensor]) -> _Module:
    """The module is first built without memory, so it can ask for none that it has no weights for."""
    with _NoDraws():
        with torch.device("meta"):
            wanted = distinct_weights(_untied(build(), tensors))
        for name, weight in wanted.items():
            check_shape(name, tensors[name], *weight.shape)
        if spare := tensors.keys() - wanted.keys():
            raise InputError(f"there is no place for the weight {min(spare)}")
        module = _untied(build(), tensors).float()
    module.load_state_dict(tensors, strict=False)
    return module
