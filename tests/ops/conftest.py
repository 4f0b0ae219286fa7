"""The GPU back ends: on a GPU if there is one, and else emulated."""

import os
import warnings
from contextlib import contextmanager, nullcontext

import emulation
import mock_gpu
import pytest
import torch

from emb2emb_fast.ops import backends, verdicts

HAS_GPU = torch.cuda.is_available()


@contextmanager
def forced(name, emulator):
    with nullcontext() if HAS_GPU else emulator, backends.forcing(name), warnings.catch_warnings():
        warnings.simplefilter("error", backends.FallbackWarning)  # or PyTorch would pass in a failing kernel's name
        with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
            yield


@pytest.fixture
def cuda_backend(monkeypatch):
    if not HAS_GPU:
        if not emulation.CAN_EMULATE_CUDA:
            pytest.skip("the CUDA emulator needs Linux, g++ and pybind11")
        monkeypatch.setattr(backends, "cuda_extension", emulation.cuda_kernels())
        monkeypatch.setitem(backends._DEVICES, "cuda", "cpu")
    elif "cuda" not in backends.installed():
        pytest.skip("the package was built without nvcc")
    return forced("cuda", nullcontext())


@pytest.fixture
def triton_backend():
    pytest.importorskip("triton", reason="needs the 'triton' extra")
    return forced("triton", emulation.strict_interpreter())


@pytest.fixture
def tiles_backend():
    """FGIM's dense kernel, also where "triton" would take the one for ReLUs."""
    pytest.importorskip("triton", reason="needs the 'triton' extra")
    return forced("tiles", emulation.strict_interpreter())


@pytest.fixture
def torch_backend():
    return forced("torch", nullcontext())


@pytest.fixture
def graph_backend():
    return forced("graph", mock_gpu.plugged_in())


@pytest.fixture
def unchecked(monkeypatch, tmp_path):
    """A process and a machine on which no kernel has been checked, or has failed."""
    monkeypatch.setenv("EMB2EMB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(verdicts, "_known", {})
    monkeypatch.setattr(backends, "_failed", set())
    monkeypatch.setattr(backends, "_warned", set())
    monkeypatch.setattr(backends, "_GPU_SETTING", "")


@pytest.fixture
def mock(unchecked):
    """The mock GPU's state. With a real GPU, Triton's kernels are compiled and cannot run on it."""
    if HAS_GPU:
        pytest.skip("the mock is for machines without a GPU")
    pytest.importorskip("triton", reason="needs the 'triton' extra")
    with mock_gpu.plugged_in() as state:
        yield state


@pytest.fixture
def gpu(request, unchecked):
    """Which GPU "cuda" now names: the "real" one, or the "mock"."""
    if not HAS_GPU:
        request.getfixturevalue("mock")
    return "mock" if os.environ.get("TRITON_INTERPRET") == "1" else "real"


@pytest.fixture
def any_gpu(gpu):
    """That GPU, as the default device."""
    with torch.device("cuda"):
        yield
