import socket
import threading
import warnings
from dataclasses import replace

import mock_hub
import pytest
import torch
import toy
from hypothesis import HealthCheck, settings

import emb2emb_fast as ef
from emb2emb_fast.autoencoders.lstm import LSTMConfig
from emb2emb_fast.ops.reference.fgim import new_found
from emb2emb_fast.training import loop, recipes, transducer

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

INSTRUCTION_SETS = ["baseline", "avx2", "avx512", "avx512_vnni"]
ALL_THREADS = torch.get_num_threads()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """The kernels are tested on all threads. Elsewhere the tensors are so small that waking a second one costs time."""
    torch.set_num_threads(ALL_THREADS if item.path.parent.name in ("ops", "latent") else 1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def pytest_generate_tests(metafunc):
    """`backend` is each build of the CPU kernels, the reference, and the GPU back ends that the test is marked for."""
    if "backend" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("also_on")
        on_gpu = [pytest.param(name, marks=pytest.mark.gpu) for name in (marker.args if marker else ())]
        metafunc.parametrize("backend", [*INSTRUCTION_SETS, "reference", *on_gpu], indirect=True)


@pytest.fixture
def backend(request):
    if request.param in ("cuda", "triton", "tiles", "torch", "graph"):
        context = request.getfixturevalue(f"{request.param}_backend")
    elif request.param == "reference":
        context = ef.use_backend("reference")
    elif request.param in ef.instruction_sets():
        context = ef.use_backend("cpu", request.param)
    else:
        pytest.skip(f"this machine cannot run {request.param}")
    with context:
        yield request.param


@pytest.fixture(params=[True, False], ids=["gram", "plain"])
def gram(request, monkeypatch, backend):
    """FGIM's CPU kernels take the Gram matrix wherever they can, or nowhere."""
    if backend not in INSTRUCTION_SETS and not request.param:
        pytest.skip("only the CPU kernels have this choice")
    monkeypatch.setattr("emb2emb_fast.ops.gram.Account.pays", lambda *_, **__: request.param)


@pytest.fixture
def poisoned_results(monkeypatch):
    """FGIM's kernels write into NaNs and the like, which exposes a missed store."""

    def poisoned(z):
        found = new_found(z)
        return found._make(part.fill_(torch.nan if part.is_floating_point() else 1) for part in found)

    for module in ("fgim_dense", "fgim_relu", "fgim_gpu"):
        monkeypatch.setattr(f"emb2emb_fast.ops.{module}.new_found", poisoned)


@pytest.fixture
def only_loopback(monkeypatch):
    """Refuses to look up any other host, and fails the test if something tried."""
    look_up, refused = socket.getaddrinfo, []

    def guarded(host, *arguments, **keywords):
        if host != "127.0.0.1":
            refused.append(host)
            raise OSError(f"this test may not reach {host}")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield
    assert refused == []


@pytest.fixture
def hub(only_loopback, monkeypatch, tmp_path_factory):
    """A mock in the Hugging Face Hub's place, with a cache and a token of its own."""
    home = tmp_path_factory.mktemp("hub")
    with mock_hub.MockHub() as server:
        for name, value in {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(home),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv("HF_TOKEN", mock_hub.TOKEN)
        monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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


@pytest.fixture(scope="session")
def taught_folder(toy_folder, tmp_path_factory):
    """The toy model, taught from pairs."""
    folder = tmp_path_factory.mktemp("taught")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transducer, "_SIZES", dict.fromkeys(transducer._SIZES, 32))
        patch.setattr(transducer, "_BATCH_STEPS", 300)
        patch.setattr(transducer, "_RATE", 1e-2)
        patch.setattr(transducer, "_LEAST_STEPS", 1)
        ef.train(out=folder, pairs=toy.styled_pairs(300), autoencoder=toy_folder, epochs=8, progress=False)
    return folder


@pytest.fixture
def tiny(monkeypatch):
    """Stages of a few steps on a very small model, for tests of the plumbing."""
    sizes = {"autoencoder": LSTMConfig(8, 8, True, 20), "language_model": (8, 8), "critic": (8, 8)}
    monkeypatch.setattr(recipes, "_SMALL", replace(recipes._SMALL, **sizes))
    monkeypatch.setattr(loop, "_progress", lambda position, steps: position.step / 12)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*too low for good edits")
        warnings.filterwarnings("ignore", "training's verdict")
        yield
