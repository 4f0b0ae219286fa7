"""Runs a user's network as FGIM needs it: in eval mode, on logits, and without changing it."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from emb2emb_fast.errors import InputError

SIGMOIDS = (torch.sigmoid, Tensor.sigmoid, F.sigmoid, torch.special.expit)


def unwrap(module: nn.Module) -> nn.Module:
    """The module inside torch.compile's and DistributedDataParallel's wrappers."""
    if isinstance(module, nn.parallel.DistributedDataParallel):
        return unwrap(module.module)
    return unwrap(module._modules["_orig_mod"]) if "_orig_mod" in module._modules else module  # type: ignore[arg-type]


def eval_view(module: nn.Module) -> nn.Module:
    """A twin in eval mode that shares the module's weights and hooks, so its own mode never changes."""
    module = unwrap(module)
    if not any(part.training for part in module.modules()):
        return module
    if isinstance(module, torch.jit.ScriptModule):
        return copy.deepcopy(module).eval()
    view = object.__new__(type(module))
    children = {name: None if child is None else eval_view(child) for name, child in module._modules.items()}
    vars(view).update(vars(module), training=False, _modules=children)
    return view


class _LastSigmoid(TorchFunctionMode):
    """Remembers what went into the last sigmoid, and what came out."""

    seen: tuple[Tensor, Tensor] | None = None

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if args and func in SIGMOIDS:
            self.seen = args[0], result
        return result

    def undo(self, output: Tensor) -> Tensor:
        if self.seen is not None:
            logits, squashed = self.seen
            same = output is squashed or (output._base is squashed and output.numel() == squashed.numel())
            if same and squashed._version == 0:
                return logits.reshape(output.shape)
        return output


def as_logits(network: Callable[[Tensor], Tensor], name: str, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """A function from [B, d] to the network's logits [B, A]. One without weights is given `dtype`."""
    if isinstance(network, nn.Module):
        network = eval_view(network)
        dtype = next((weight.dtype for weight in network.parameters() if weight.is_floating_point()), dtype)

    def logits(x: Tensor) -> Tensor:
        with _LastSigmoid() as sigmoid:
            output = network(x.to(dtype))
        if not isinstance(output, Tensor):
            raise InputError(f"the {name} must return a tensor of logits, got {type(output).__name__}")
        output = sigmoid.undo(output)
        if len(x) == 1 and output.dim() < 2:  # a bare squeeze() drops the batch too
            return output.reshape(1, -1)
        if output.dim() not in (1, 2) or len(output) != len(x):
            raise InputError(f"the {name} must map {list(x.shape)} to logits [B] or [B, A], got {list(output.shape)}")
        return output.reshape(len(x), -1)

    return logits


def real_logit(logits: Tensor) -> Tensor:
    """A discriminator's one logit, or its second less its first."""
    if logits.shape[1] > 2:
        raise InputError(f"the discriminator must give one or two logits, got {logits.shape[1]}")
    return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]
