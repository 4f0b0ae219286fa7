"""The GPU back ends: on a GPU if there is one, and else in Triton's interpreter and in emulator/."""

import importlib.util
import shutil
import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import emb2emb_fast as ef
from emb2emb_fast.ops import backends

HERE = Path(__file__).parent


@contextmanager
def forced(name):
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with device, ef.use_backend(name), np.errstate(all="ignore"):  # the interpreter computes in NumPy
        yield


@pytest.fixture(scope="session")
def emulated_kernels(tmp_path_factory):
    """csrc/cuda, compiled for this processor."""
    if not shutil.which("g++") or not sysconfig.get_platform().startswith("linux"):
        pytest.skip("the CUDA emulator needs Linux and g++")
    module = tmp_path_factory.mktemp("emulator") / "_cuda.so"
    includes = HERE / "emulator", pytest.importorskip("pybind11").get_include(), sysconfig.get_path("include")
    options = [
        "-std=c++20",
        "-O1",
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-U_FORTIFY_SOURCE",
        "-fcf-protection=none",
    ]
    sources = sorted((HERE.parent.parent / "csrc" / "cuda").glob("*.cu"))
    subprocess.run(
        ["g++", *options, *(f"-I{path}" for path in includes), "-x", "c++", *sources, "-o", module], check=True
    )
    spec = importlib.util.spec_from_file_location("_cuda", module)
    spec.loader.exec_module(kernels := importlib.util.module_from_spec(spec))
    return kernels


@pytest.fixture
def cuda_backend(request, monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr(backends, "cuda_extension", request.getfixturevalue("emulated_kernels"))
        monkeypatch.setitem(backends._DEVICES, "cuda", "cpu")
    elif "cuda" not in backends.installed():
        pytest.skip("the package was built without nvcc")
    return forced("cuda")


@pytest.fixture
def triton_backend():
    pytest.importorskip("triton", reason="needs the 'triton' extra")
    return forced("triton")
