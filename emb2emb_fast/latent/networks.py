"""Runs a user's network as FGIM needs it: in eval mode, before its last squash, and without changing it."""

import copy
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from emb2emb_fast.errors import InputError

Network = Callable[..., Tensor]
Ending = Literal["sigmoid", "softmax"]

_ENDINGS: dict[Callable[..., Tensor], Ending] = {
    **dict.fromkeys((torch.sigmoid, Tensor.sigmoid, F.sigmoid, torch.special.expit), "sigmoid"),
    **dict.fromkeys((torch.softmax, Tensor.softmax, F.softmax), "softmax"),
    **dict.fromkeys((torch.log_softmax, Tensor.log_softmax, F.log_softmax), "softmax"),
}


def unwrap(module: nn.Module) -> nn.Module:
    """The module inside torch.compile's and DistributedDataParallel's wrappers."""
    if isinstance(module, nn.parallel.DistributedDataParallel):
        return unwrap(module.module)
    return unwrap(module._modules["_orig_mod"]) if "_orig_mod" in module._modules else module  # type: ignore[arg-type]


def is_altered(module: nn.Module) -> bool:
    """Whether a hook or a replaced `forward` would run with the module."""
    hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    return bool(hooked) or "forward" in module.__dict__


def eval_view(module: nn.Module, visit: Callable[[nn.Module], None] | None = None) -> nn.Module:
    """A twin in eval mode that shares the module's weights and hooks, so its own mode never changes."""
    module = unwrap(module)
    if visit is not None:
        visit(module)
    if isinstance(module, torch.jit.ScriptModule):
        return copy.deepcopy(module).eval() if any(part.training for part in module.modules()) else module
    children = {name: None if child is None else eval_view(child, visit) for name, child in module._modules.items()}
    if not module.training and children == module._modules:
        return module
    view = object.__new__(type(module))
    vars(view).update(vars(module), training=False, _modules=children)
    return view


def input_dtype(network: Network, default: torch.dtype) -> torch.dtype:
    if not isinstance(network, nn.Module):
        return default
    return next((weight.dtype for weight in network.parameters() if weight.is_floating_point()), default)


class AsInEvalMode(TorchFunctionMode):
    """Reaches the modules inside a function: their dropout is off, and their BatchNorm reads its statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.has_intervened = False
        self._counter: Tensor | None = None

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.add_ and args[0].dtype == torch.int64:
            self._counter = args[0]  # a BatchNorm counts the batch just before it reads it
        if kwargs.get("training") and not (func is F.batch_norm and args[1] is None):
            kwargs["training"], self.has_intervened = False, True
            if func is F.batch_norm and self._counter is not None:
                self._counter.sub_(1)
                self._counter = None
        return self.call(func, args, kwargs)

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(_is_inference(value) for value in (*args, *kwargs.values())):
            self.has_intervened = True
            args = tuple(map(_savable, args))
            kwargs = {key: _savable(value) for key, value in kwargs.items()}
        return function(*args, **kwargs)


def _is_inference(value: object) -> bool:
    return isinstance(value, Tensor) and not is_lazy(value) and value.is_inference() and value.is_floating_point()


def _savable(value: Any) -> Any:
    """Autograd cannot save a tensor that was made under inference_mode."""
    return value.clone() if _is_inference(value) else value


class _LastSquash(AsInEvalMode):
    """Also remembers what went into the last sigmoid or softmax, and what came out."""

    seen: tuple[Ending, Tensor, Tensor] | None = None

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = super().call(function, args, kwargs)
        if args and (ending := _ENDINGS.get(function)) is not None:
            dim = args[1] if len(args) > 1 else kwargs.get("dim")
            if ending == "sigmoid" or (result.dim() > 1 and dim in (None, -1, result.dim() - 1)):
                self.seen = ending, args[0], result
        return result

    def undo(self, output: Tensor, undone: Collection[Ending]) -> tuple[Tensor, Ending | None]:
        if self.seen is not None:
            ending, logits, squashed = self.seen
            same = output is squashed or (output._base is squashed and output.numel() == squashed.numel())
            if same and squashed._version == 0 and ending in undone:
                return logits.reshape(output.shape), ending
        return output, None


class Reader:
    """A network as a function from flat rows [n, d] to outputs [n, A], for the span of one search.

    `shape` is that of one row as the network takes it, and `context` holds tensors with a row for each of the batch's.
    """

    def __init__(
        self,
        network: Network,
        name: str,
        dtype: torch.dtype,
        undone: tuple[Ending, ...] = ("sigmoid",),
        shape: tuple[int, ...] | None = None,
        context: Mapping[str, Tensor] | None = None,
    ) -> None:
        """A network without weights is given `dtype`."""
        self.network = eval_view(network) if isinstance(network, nn.Module) else network
        self.ending: Ending | None = None  # the last step, if it was left out
        self._name, self._dtype, self._undone = name, input_dtype(network, dtype), undone
        self._shape, self._context = shape, context or {}
        self._needs_watching = True

    def read(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """`rows` are the points' numbers in the batch; by default they are its first."""
        count, chosen = x.shape[0], slice(x.shape[0]) if rows is None else rows
        if x.dtype != self._dtype:
            x = x.to(self._dtype)
        if self._shape is not None:
            x = x.reshape(count, *self._shape)
        context = {name: tensor[chosen] for name, tensor in self._context.items()}
        output = self._run_watched(x, context) if self._needs_watching else self.network(x, **context)
        if count == 1 and output.dim() < 2:  # a bare squeeze() drops the batch too
            return output.reshape(1, -1)
        if output.dim() not in (1, 2) or output.shape[0] != count:
            raise InputError(f"the {self._name} must map {list(x.shape)} to [B] or [B, A], got {list(output.shape)}")
        return output if output.dim() == 2 else output[:, None]

    def _run_watched(self, x: Tensor, context: Mapping[str, Tensor]) -> Tensor:
        with _LastSquash() as watch:
            output = self.network(x, **context)
        if not isinstance(output, Tensor):
            raise InputError(
                f"the {self._name} must return a tensor, got {type(output).__name__};"
                " ef.head(model) takes the head of a transformers classifier"
            )
        output, self.ending = watch.undo(output, self._undone)
        self._needs_watching = watch.has_intervened or self.ending is not None
        return output


def real_logit(logits: Tensor) -> Tensor:
    """A discriminator's one logit, or its second less its first."""
    if logits.shape[1] > 2:
        raise InputError(f"the discriminator must give one or two logits, got {logits.shape[1]}")
    return logits[:, 0] if logits.shape[1] == 1 else logits[:, 1] - logits[:, 0]
