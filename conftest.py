"""Adds `pytest --benchmark`, and finds the corpora that some tests and benchmarks use."""

import importlib
import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent

# Both are read on import, which tests/conftest.py does before any hook runs.
if "--benchmark" not in sys.argv:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # spinning threads slow the tests badly on a busy machine
    if not importlib.import_module("torch").cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"


def pytest_addoption(parser):
    parser.addoption("--benchmark", action="store_true", help="run benchmarks/ and print tables of ratios")
    parser.addoption("--device", default="cpu", help="for --benchmark: cpu or cuda")
    parser.addoption("--plot", metavar="PNG", help="for --benchmark: draw time against batch size")
    parser.addoption("--record", metavar="JSONL", help="for --benchmark: append each row as it ends")
    parser.addoption(
        "--rehearse", action="store_true", help="for --benchmark: one tiny batch, whose times mean nothing"
    )


def pytest_configure(config):
    if not config.getoption("--benchmark"):
        return
    config.option.benchmark_quiet = True
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args = [str(ROOT / "benchmarks")]


@pytest.fixture(scope="session")
def shared():
    """Gives the path of a file among the corpora and fixtures, or skips the test."""

    def find(name):
        path = Path(os.environ.get("EMB2EMB_SHARED", ROOT.parent / "shared")) / name
        if not path.exists():
            pytest.skip(f"{name} is not here; set EMB2EMB_SHARED to the folder that holds it")
        return path

    return find
