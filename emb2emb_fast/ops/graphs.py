"""CUDA graphs: capturing one, and keeping those of the steps that a search repeats."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar
from weakref import WeakSet

import torch
from torch import Tensor

from emb2emb_fast.ops import gpu

_State = TypeVar("_State", bound=Any)  # a NamedTuple of tensors or None, each with a row for each of the batch's

_MOST_KEPT = 16
_FEWEST_ROWS = 16
_capturing = threading.Lock()  # torch allows one capture at a time


class _Replay:
    """Buffers at fixed addresses, and the graph of a step that updates them."""

    def __init__(self, like: tuple, capacity: int, stream: torch.cuda.Stream) -> None:
        with torch.inference_mode(False):  # they outlive the caller's mode
            self._buffers = [None if part is None else part.new_empty(capacity, *part.shape[1:]) for part in like]
        self._is_warm = False
        self.stream = stream
        self.graph: torch.cuda.CUDAGraph | None = None

    def load(self, state: _State) -> _State:
        """`state`, followed by rows of zeros."""
        for buffer, part in zip(self._buffers, state, strict=True):
            if buffer is not None:
                if len(part) < len(buffer):
                    buffer = buffer.zero_()[: len(part)]
                buffer.copy_(part)
        return state._make(self._buffers)

    def run(self, step: Callable[[], None]) -> None:
        """The first run compiles kernels and makes cuBLAS's handle, which a capture could not."""
        if not self._is_warm:
            step()
            self._is_warm = True
            return
        if self.graph is None:
            with _capturing:
                # A step leaves nothing in its pool, and a stream's graphs run in turn, so they can share one.
                neighbour = next((other.graph for other in _captured if other.stream == self.stream), None)
                self.graph = capture(step, neighbour)
                _captured.add(self)
        self.graph.replay()


_kept: OrderedDict[Hashable, _Replay] = OrderedDict()
_captured: WeakSet[_Replay] = WeakSet()


def capture(function: Callable[[], object], pool_of: torch.cuda.CUDAGraph | None = None) -> torch.cuda.CUDAGraph:
    """Unlike `torch.cuda.graph`, this takes the current device, does not wait for it, and lets other threads use it."""
    graph, current = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    side = _stream_beside(current)
    has_gradients = torch.is_grad_enabled()
    side.wait_stream(current)
    # The first capture makes tensors for the random generator, which later ones write to in any mode.
    with torch.cuda.stream(side), torch.inference_mode(False), torch.set_grad_enabled(has_gradients):
        graph.capture_begin(pool=None if pool_of is None else pool_of.pool(), capture_error_mode="thread_local")
        try:
            function()
        finally:
            graph.capture_end()
    current.wait_stream(side)
    return graph


@contextmanager
def repeating(
    step: Callable[..., None], state: _State, constants: Sequence[object], graphed: bool
) -> Iterator[tuple[_State, Callable[[], None]]]:
    """Give a contiguous copy of `state`, and a function that runs `step(copy, *constants)`, which updates it in place.

    If `graphed`, the copy may end in rows of zeros, and is another call's to use once the context ends. A graph
    holds the addresses of the tensors among `constants`, so it sees their present values.
    """
    first = state[0]
    with torch.no_grad(), gpu.on_device_of(first):
        if not graphed or not first.is_cuda or gpu.capturing(first):
            copies = (None if part is None else part.clone(memory_format=torch.contiguous_format) for part in state)
            own = state._make(copies)
            yield own, partial(step, own, *constants)
            return

        capacity = max(1 << (len(first) - 1).bit_length(), _FEWEST_ROWS)
        stream = torch.cuda.current_stream()
        layout = tuple(None if part is None else (part.shape[1:], part.dtype) for part in state)
        key = step, capacity, layout, _identify(tuple(constants)), stream, gpu.allows_tf32(first)
        replay = _kept.pop(key, None) or _Replay(state, capacity, stream)  # taken out, it is this thread's alone
        own = replay.load(state)
        yield own, partial(replay.run, partial(step, own, *constants))
        with _capturing:  # a graph must not be freed during a capture
            _kept[key] = replay
            if len(_kept) > _MOST_KEPT:
                _kept.popitem(last=False)


def _identify(constant: object) -> Hashable:
    if isinstance(constant, Tensor):
        return constant.data_ptr(), constant.shape, constant.stride(), constant.dtype
    if isinstance(constant, (tuple, list)):
        return tuple(map(_identify, constant))
    return constant


@cache
def _stream_beside(current: torch.cuda.Stream) -> torch.cuda.Stream:
    """Always the same one, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(current.device)
