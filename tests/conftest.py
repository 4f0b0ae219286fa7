import warnings

import pytest
import torch
import toy
from hypothesis import HealthCheck, settings

import emb2emb_fast as ef

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

INSTRUCTION_SETS = ["baseline", "avx2", "avx512", "avx512_vnni"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[*INSTRUCTION_SETS, "reference"])
def backend(request):
    """Runs the test on each build of the kernels, and on the reference."""
    if request.param != "reference" and request.param not in ef.instruction_sets():
        pytest.skip(f"this machine cannot run {request.param}")
    with ef.use_backend("reference") if request.param == "reference" else ef.use_backend("cpu", request.param):
        yield request.param


@pytest.fixture(scope="session")
def bundled():
    return ef.Rewriter.load()


@pytest.fixture(scope="session")
def toy_folder(tmp_path_factory):
    """A model of three styles. With no time budget, its training is the same on a fast machine and a slow one."""
    folder = tmp_path_factory.mktemp("toy")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        ef.train(toy.corpus(450, tuple(toy.PHRASES)), folder, progress=False)
    return folder
