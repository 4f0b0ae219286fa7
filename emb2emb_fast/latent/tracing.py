"""Turns a user's network into typed layers, by running it on stand-ins and noting what it does with them.

That takes a fraction of a millisecond, so it is done for every search and can never be out of date. Unlike torch.fx,
it patches nothing global, so other threads may go on using their modules.
"""

import math
from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from emb2emb_fast.latent.networks import AsInEvalMode, Ending, Network, Reader, eval_view, input_dtype, is_altered
from emb2emb_fast.latent.rules import ROWS, Misfit, Rules, Traced, Untraceable, require
from emb2emb_fast.latent.stock import read_layers, stock_layers
from emb2emb_fast.ops.layers import MAX_LAYERS, Activation, Graph, Linear, Scale, evaluate

_GLOBAL_HOOKS = [
    getattr(nn.modules.module, f"_global_{kind}_hooks")
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]
_DESCRIPTIONS = frozenset(("get", "size", "dim", "ndimension", "len", "numel", "is_floating_point", "is_contiguous"))
_COPIES = frozenset(("contiguous", "clone", "to", "float", "type", "type_as"))
_RESHAPES = frozenset(("view", "reshape", "squeeze", "unsqueeze", "flatten"))
_SELECTIONS = frozenset(("getitem", "select", "narrow"))
_IN_PLACE = {"iadd": "add", "isub": "sub", "imul": "mul", "itruediv": "div", "idiv": "div"}


class Trace(NamedTuple):
    graph: Graph
    ending: Ending | None  # the last step, if it was left out

    @property
    def structure(self) -> Hashable:
        """All but the values of the weights."""
        return self.ending, *[layer[:2] if type(layer) in (Linear, Scale) else layer for layer in self.graph.layers]

    @property
    def gives_logits(self) -> bool:
        """Whether it is plain that the outputs are no probabilities."""
        return not any(isinstance(layer, Activation) and layer.function == "sigmoid" for layer in self.graph.layers)


def trace(network: Network, z: Tensor, undone: Collection[Ending]) -> Trace:
    """The network's layers as in eval mode, for inputs like z [B, d], less a last step that is among `undone`."""
    require(not any(_GLOBAL_HOOKS), "runs under hooks")
    if (layers := stock_layers(network)) is not None:
        rules = Rules(z)
        return _finish(rules, read_layers(layers, rules, Traced(0, (ROWS, z.shape[1]))), undone)
    if isinstance(network, nn.Module):
        network = eval_view(network, _refuse_the_opaque)
    stand_in = z.new_zeros((ROWS, z.shape[1]), dtype=input_dtype(network, z.dtype))
    recorder = _Recorder(stand_in)
    try:
        with recorder:
            output = network(stand_in)
    except (Untraceable, Misfit):
        raise
    except Exception as error:  # if the fault is the network's, the reference will report it
        raise Untraceable(f"raises {type(error).__name__} while it is traced") from error
    return _finish(recorder.rules, recorder.operand(output), undone)


def _finish(rules: Rules, result: object, undone: Collection[Ending]) -> Trace:
    graph = rules.graph
    if not isinstance(result, Traced) or len(result.shape) > 2:
        raise Untraceable("returns something that cannot be followed back to its input")
    value, last = result.value, graph.maker(result.value)
    ending: Ending | None = None
    if result.pending:
        require(result.pending != "length" and "softmax" in undone, f"ends in a {result.pending}")
        ending = "softmax"
    elif isinstance(last, Activation) and last.function == "sigmoid" and "sigmoid" in undone:
        value, ending = last.source, "sigmoid"
    layers = graph.finish(value)
    require(layers and rules.constants, "has no weights")
    require(len(layers) < MAX_LAYERS, f"has {MAX_LAYERS} layers or more")
    return Trace(Graph(layers, tuple(rules.constants)), ending)


def agrees(found: Trace, reader: Reader, sample: Tensor) -> bool:
    """Whether the layers give the real network's outputs and gradients on some rows [n, d]."""
    eps = max(torch.finfo(tensor.dtype).eps for tensor in (sample, *found.graph.constants))
    x = sample.to(torch.promote_types(input_dtype(reader.network, sample.dtype), torch.float32)).requires_grad_()
    real = reader.read(x)
    with AsInEvalMode():
        ours = evaluate(found.graph.layers, x)
    if real.shape != ours.shape or reader.ending != found.ending:
        return False
    if found.ending == "softmax":
        real, ours = real.log_softmax(1), ours.log_softmax(1)
    pairs = [(real, ours)]
    if real.requires_grad:
        upstream = torch.arange(real.numel(), device=x.device).view(real.shape).cos()
        gradients = [torch.autograd.grad((y * upstream).sum(), x, materialize_grads=True)[0] for y in (real, ours)]
        pairs.append((gradients[0], gradients[1]))
    # A unit at its kink can change one row's gradient, so the median row decides.
    errors = (((a - b).norm(dim=1) - (1e-3 + 30 * eps) * b.norm(dim=1).mean()).median() for a, b in pairs)
    return not any(error > 0 for error in errors)


def _refuse_the_opaque(module: nn.Module) -> None:
    if isinstance(module, torch.jit.ScriptModule):
        raise Untraceable("holds TorchScript")
    if is_altered(module):
        raise Untraceable(f"has a hook or a replaced forward on a {type(module).__name__}")


class _Recorder(AsInEvalMode):
    def __init__(self, stand_in: Tensor) -> None:
        super().__init__()
        self._like, self.rules = stand_in, Rules(stand_in)
        # Each stand-in is kept, so that no other tensor takes its id.
        self._traced = {id(stand_in): (stand_in, Traced(0, tuple(stand_in.shape)))}

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self._holds_traced((*args, *kwargs.values())):
            return function(*args, **kwargs)
        full_name = function.__name__
        name = full_name.strip("_")
        if name in _DESCRIPTIONS:
            description = function(*args, **kwargs)
            require(not isinstance(description, Tensor), "takes .T or .data of a result")
            return description
        if name in _COPIES or name in _RESHAPES or name in _SELECTIONS:
            return self._rearrange(name, function, args, kwargs)
        in_place = kwargs.pop("inplace", False) or name in _IN_PLACE or full_name == f"{name}_"
        rule = getattr(self.rules, _IN_PLACE.get(name, name), None)
        if rule is None:
            raise Untraceable(f"calls {name}, which is not fused")
        try:
            result = rule(*map(self.operand, args), **{key: self.operand(value) for key, value in kwargs.items()})
        except TypeError as error:
            raise Untraceable(f"calls {name} with arguments that are not fused") from error
        return self._note(args[0] if in_place else self._like.new_zeros(result.shape), result)

    def _holds_traced(self, values: Collection[object]) -> bool:
        for value in values:
            if id(value) in self._traced or (isinstance(value, (list, tuple)) and self._holds_traced(value)):
                return True
        return False

    def operand(self, value: object) -> Any:
        entry = self._traced.get(id(value))
        return value if entry is None else entry[1]

    def _note(self, stand_in: Tensor, traced: Traced) -> Tensor:
        self._traced[id(stand_in)] = stand_in, traced
        return stand_in

    def _rearrange(self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A function that only moves numbers about is run, to see where they go."""
        traced = self.operand(args[0])
        if not isinstance(traced, Traced):  # as in weight.to(x)
            return function(*args, **kwargs)
        width = math.prod(traced.shape[1:])
        if name in _SELECTIONS:
            require(not self._holds_traced(args[1:]), "indexes by one of its own results")
            places = function(torch.arange(ROWS * width, device="cpu").view(traced.shape), *args[1:], **kwargs)
            result = self._like.new_zeros(places.shape)
        else:
            result = function(*args, **kwargs)
            require(result.dtype in (self._like.dtype, torch.float32), f"converts to {result.dtype}")
        shape = tuple(result.shape)
        require(shape[:1] == (ROWS,) and math.prod(shape[1:-1]) == 1, f"makes the shape {list(shape)} from 3 rows")
        if name in _SELECTIONS:
            columns, *others = places.reshape(ROWS, -1).tolist()
            alike = all(other == [c + row * width for c in columns] for row, other in enumerate(others, 1))
            require(alike and columns, "mixes its rows")
            if columns != list(range(width)):
                return self._note(result, self.rules.columns(traced, columns, shape))
        return self._note(result, traced._replace(shape=shape))
