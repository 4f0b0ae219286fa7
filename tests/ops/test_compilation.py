"""The GPU kernels, built for real GPUs. That takes none."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent

pytestmark = pytest.mark.parametrize("capability", [80, 89, 90])


def test_triton_kernels_fit_without_spills(capability):
    pytest.importorskip("triton", reason="needs the 'triton' extra")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    environment["PYTHONPATH"] = os.pathsep.join(map(str, (ROOT, HERE.parent)))
    command = [sys.executable, HERE / "compile_triton.py", str(capability)]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    binaries = [json.loads(line) for line in output.splitlines()]

    sources = "".join(path.read_text() for path in (ROOT / "emb2emb_fast" / "ops" / "triton").rglob("*.py"))
    assert {binary["kernel"] for binary in binaries} == set(re.findall(r"^def (\w+_kernel)\(", sources, re.MULTILINE))
    assert [binary for binary in binaries if binary["stack"] or binary["shared"] > 99 * 1024] == []
    assert [binary for binary in binaries if binary["multiplies"] and not binary["tensor_cores"]] == []


def test_the_cuda_kernel_has_no_spills(capability, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    options = "-std=c++20", "-O3", "-cubin", f"-arch=sm_{capability}", "--resource-usage"
    command = ["nvcc", *options, ROOT / "csrc" / "cuda" / "fgim.cu", "-o", tmp_path / "fgim.cubin"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}
