"""A pretend GPU, whose tensors are the processor's with a mark on their storage.

It refuses what a real one would (mixed devices, `.numpy()`, a wait during a capture), counts the host's waits, and
replays a graph from the recorded operations, without their Python. Kernels run as in emulation.py.

    python tests/mock_gpu.py -m pytest --benchmark --device cuda    # any module or script, on the mock
"""

import os
import runpy
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from types import SimpleNamespace
from unittest.mock import patch

import emulation
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)

_INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_
_READING = aten._local_scalar_dense, aten.equal, aten.nonzero, aten.masked_select, aten._unique2, aten.unique_dim


class State:
    def __init__(self):
        self.properties = SimpleNamespace(name="Mock GPU", major=9, minor=0, multi_processor_count=2)
        self.waits = self.launches = self.replays = 0
        self.capture = None
        self.is_ambient = False  # inside a call on GPU tensors, whose temporaries are the GPU's too
        self.stream = Stream()

    def wait(self):
        if self.capture is not None:
            raise RuntimeError("operation not permitted when stream is capturing")
        self.waits += 1


class Stream:
    device, cuda_stream = CUDA, 0

    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        pass


state = State()


@contextmanager
def _bare():
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def _tensors(*values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple, dict)):
            found += _tensors(*(value.values() if isinstance(value, dict) else value))
    return found


def _is_marked(tensor):
    with torch._C.DisableTorchFunction():
        return torch._C._has_storage(tensor) and getattr(tensor.untyped_storage(), "is_marked", False)


def _mark(values, is_marked=True):
    with torch._C.DisableTorchFunction():
        for tensor in _tensors(values):
            tensor.untyped_storage().is_marked = is_marked
    return values


def _names_gpu(device):
    return isinstance(device, int) or str(device).startswith("cuda")


class Graph:
    """A capture runs its operations, to learn their results' shapes, and then undoes them."""

    def capture_begin(self, pool=None, capture_error_mode="global"):
        self._actions, self._before = [], {}
        state.capture = self

    def capture_end(self):
        state.capture = None
        with _bare():
            for storage, contents in self._before.values():
                storage.fill_(0xFF) if contents is None else storage.copy_(contents)

    def record(self, function, arguments, options):
        arguments, options = tree_map_only(Tensor, Tensor.detach, (arguments, options))
        for tensor in filter(_is_marked, _tensors(arguments, options)):
            if id(storage := tensor.untyped_storage()) not in self._before:
                self._before[id(storage)] = storage, storage.clone()
        self._actions.append((function, arguments, options, []))

    def record_results(self, results):
        for tensor in _tensors(results):
            self._before.setdefault(id(tensor.untyped_storage()), (tensor.untyped_storage(), None))
            self._actions[-1][3].append(tensor.detach())

    def replay(self):
        state.launches += 1
        state.replays += 1
        with _bare(), torch.inference_mode():
            for function, arguments, options, places in self._actions:
                for place, result in zip(places, _tensors(function(*arguments, **options)), strict=False):
                    place.copy_(result)

    def pool(self):
        return None


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            return self._run(func, args, kwargs or {})

    def _run(self, func, args, kwargs):
        tensors = _tensors(args, kwargs)
        if not (any(map(_is_marked, tensors)) if tensors else state.is_ambient):
            return func(*args, **kwargs)
        if func.is_view or torch.Tag.inplace_view in func.tags:
            views = func(*args, **kwargs)
            if all(map(_is_marked, _tensors(views))):  # `contiguous` and `to` count as views, but may copy
                return views
        self._check(func, args, tensors)
        state.launches += "empty" not in func.__name__
        if state.capture is not None:
            state.capture.record(func, args, kwargs)
        results = func(*args, **kwargs)
        if not func._schema.is_mutable:
            _mark(results[0] if func.overloadpacket is aten._pack_padded_sequence else results)
            if state.capture is not None:
                state.capture.record_results(results)
        return results

    def _check(self, func, args, tensors):
        operation, on_host = func.overloadpacket, [tensor for tensor in tensors if not _is_marked(tensor)]
        if operation in _INDEXING:
            if not _is_marked(args[0]):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor")
            if on_host or any(index.dtype == torch.bool for index in _tensors(args[1])):
                state.wait()
        elif operation in _READING or (on_host and operation is aten.copy_):
            state.wait()
        elif any(tensor.dim() for tensor in on_host) and operation is not aten._pack_padded_sequence:
            raise RuntimeError(f"Expected all tensors to be on the same device in {func}")


class _Functions(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        is_on_gpu = any(map(_is_marked, _tensors(args, kwargs)))
        if name == "__get__" and is_on_gpu:
            facts = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", "")) in facts:
                return facts[attribute]
        if name == "__deepcopy__" and is_on_gpu:
            with _bare():
                return _mark(func(*args, **kwargs))
        if name in ("to", "cuda", "cpu"):
            return self._move(name, *args, **kwargs)
        if name in ("numpy", "__array__", "tolist") and is_on_gpu:
            if name != "tolist" and not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            state.wait()
            with _bare():
                return func(*args, **kwargs)
        if func in _device._device_constructors() and kwargs.get("device") is None:
            kwargs["device"] = _device.CURRENT_DEVICE
        if kwargs.get("device") is None or name == "_parse_to" or str(kwargs["device"]) == "meta":
            return self._call(func, args, kwargs, is_on_gpu)

        wants_gpu, kwargs["device"] = _names_gpu(kwargs["device"]), "cpu"
        if name in ("tensor", "as_tensor", "asarray"):
            return self._move("cuda" if wants_gpu else "cpu", func(*args, **kwargs))
        if wants_gpu and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        return _mark(self._call(func, args, kwargs, wants_gpu), wants_gpu)

    def _call(self, func, args, kwargs, is_on_gpu):
        before, state.is_ambient = state.is_ambient, is_on_gpu
        try:
            return func(*args, **kwargs)
        finally:
            state.is_ambient = before

    def _move(self, name, tensor, *arguments, device=None, **options):
        wants_gpu = _is_marked(tensor) if name == "to" else name == "cuda"
        for argument in (*arguments, device):
            if isinstance(argument, Tensor):
                wants_gpu, options["dtype"] = _is_marked(argument), argument.dtype
            elif isinstance(argument, torch.dtype):
                options["dtype"] = argument
            elif isinstance(argument, (str, torch.device)):
                wants_gpu = _names_gpu(argument)
        if wants_gpu == _is_marked(tensor):
            return tensor.to(**options) if options else tensor
        state.wait()
        return _mark(tensor.to(**options | {"copy": True}), wants_gpu)


def _as_launch(kernel):
    def launch(*arguments, **options):
        if not all(map(_is_marked, _tensors(arguments, options))):
            raise ValueError("a kernel was given a tensor that is not on the GPU")
        state.launches += 1
        with _bare():
            if state.capture is not None:
                state.capture.record(kernel, arguments, options)
            kernel(*arguments, **options)

    return launch


class _CudaKernels:
    def __getattr__(self, name):
        return _as_launch(getattr(emulation.cuda_kernels(), name))


@contextmanager
def _graph(graph, **options):
    graph.capture_begin()
    try:
        yield
    finally:
        graph.capture_end()


def _grouped(*arguments, group=torch._C._group_tensors_by_device_and_dtype):
    """For the optimizers, which ask C++ for their tensors' devices."""
    groups = group(*arguments).items()
    return {(CUDA if _is_marked(lists[0][0][0]) else device, dtype): lists for (device, dtype), lists in groups}


def cuda_functions():
    return {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *_, **__: True,
        "current_device": lambda: 0,
        "set_device": lambda device: None,
        "device": lambda device: nullcontext(),
        "get_device_name": lambda device=None: state.properties.name,
        "get_device_properties": lambda device=None: state.properties,
        "mem_get_info": lambda device=None: (1 << 34, 1 << 34),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda rng_state, device=None: None,
        "synchronize": lambda device=None: state.wait(),
        "Stream": Stream,
        "current_stream": lambda device=None: state.stream,
        "stream": lambda stream: nullcontext(),
        "CUDAGraph": Graph,
        "graph": _graph,
        "is_current_stream_capturing": lambda: state.capture is not None,
    }


@contextmanager
def plugged_in():
    """Gives the mock's `State`. The self-check's process gets a mock too."""
    import torch._dynamo  # which looks at the real torch.cuda as it loads

    from emb2emb_fast.ops import backends, graphs, supervisor

    state.__init__()
    with ExitStack() as stack:
        enter = stack.enter_context
        enter(patch.multiple(torch.cuda, **cuda_functions()))
        enter(patch.object(torch._C, "_group_tensors_by_device_and_dtype", _grouped))
        enter(patch.object(torch.backends.cudnn, "is_acceptable", lambda tensor: False))
        enter(patch.object(supervisor, "_COMMAND", [sys.executable, __file__, *supervisor._COMMAND[-2:]]))
        enter(patch.dict(graphs._kept, clear=True))
        enter(patch.dict(backends._DEVICES))
        backends._DEVICES.pop("cuda", None)
        if emulation.CAN_EMULATE_CUDA:
            backends._DEVICES["cuda"] = "cuda"
            enter(patch.object(backends, "cuda_extension", _CudaKernels()))
        if find_spec("triton"):
            from triton.runtime.interpreter import GridExecutor

            backends._DEVICES["triton"] = "cuda"
            enter(emulation.strict_interpreter())
            enter(patch.object(GridExecutor, "__call__", _as_launch(GridExecutor.__call__)))
        enter(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))  # its LSTM hides tensors of its own
        enter(_Functions())
        enter(_Operations())
        yield state


def shrink_self_check():
    """Emulated kernels could not finish the real sizes."""
    from emb2emb_fast.selfcheck import cases, trial

    trial._WARM_UP_CALLS, trial._FEWEST_TURNS, trial._SECONDS = 1, 1, 0
    for operation, case in cases.CASES.items():
        cases.CASES[operation] = case._replace(
            awkward=lambda kernel: (),
            typical=lambda size, case=case: next(iter(case.awkward("any"))),
            sizes=case.sizes[:1],
        )


if __name__ == "__main__":
    os.environ |= {"TRITON_INTERPRET": "1", "TORCH_COMPILE_DISABLE": "1"}
    with plugged_in():
        is_module = sys.argv[1] == "-m"
        sys.argv = sys.argv[1 + is_module :]
        if sys.argv[0] == "emb2emb_fast.selfcheck":
            shrink_self_check()
        (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")
