"""The self-check on the mock GPU: what it finds, what it keeps, and what then serves."""

import json
import runpy
import subprocess
import sys
import time
import warnings
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import mock_gpu
import pytest
import torch
from fgim_oracle import network
from heads import random_head

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main
from emb2emb_fast.ops import backends, graphs, supervisor, verdicts
from emb2emb_fast.ops.catalogue import GPU_KERNELS
from emb2emb_fast.ops.reference.cosine_loss import cosine_loss as reference
from emb2emb_fast.selfcheck import trial
from emb2emb_fast.selfcheck.cases import CASES

pytestmark = pytest.mark.mock

STAND_INS = Path(__file__).with_name("stand_ins.py")
in_place = runpy.run_path(STAND_INS)["in_place"]

# A process that needs no torch: it notes its start, and gives each kernel the verdict that the test has set.
SCRIPTED = """
import json, sys, time
log, script, index, name, operation, *kernels = sys.argv[1:]
script = json.loads(script)
with open(log, "a") as file:
    print(*kernels, file=file)
time.sleep(script.get("delay", 0))
if "last words" in script:
    sys.exit(script["last words"])
print("a library's chatter")
print("emb2emb_fast.selfcheck: ready", flush=True)
for kernel in kernels:
    if script.get(kernel) == "crash":
        sys.exit(3)
    print("emb2emb_fast.selfcheck:", json.dumps([None, script.get(kernel, [[64, 1, 2]]), None]), flush=True)
"""


@pytest.fixture
def scripted(monkeypatch, tmp_path, request):
    """Sets the script, and gives a function that lists each check's kernels. By default all are twice as fast."""
    log = tmp_path / "starts"
    log.touch()

    def script(**verdicts):
        monkeypatch.setattr(supervisor, "_COMMAND", [sys.executable, "-S", "-c", SCRIPTED, log, json.dumps(verdicts)])
        return lambda: log.read_text().splitlines()

    yield script
    monkeypatch.undo()


def serving(operation="cosine_loss", rows=64, offered=None):
    return backends.choose(operation, [torch.empty(rows, 1, device="cuda")], gpu=offered or GPU_KERNELS[operation])


def as_a_new_process():
    verdicts._known.clear()


def assert_users_call_is_right():
    a, b = torch.randn(2, 5, 9, device="cuda")
    got, want = ((loss := f(a.requires_grad_(), b), *torch.autograd.grad(loss.sum(), a)) for f in (per_row, reference))
    torch.testing.assert_close([part.cpu() for part in got], [part.cpu() for part in want])


def per_row(a, b):
    return ef.cosine_loss(a, b, "none")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("fast", "on"),
        ("slow", "off, no faster than PyTorch"),
        ("wrong", "off, wrong: on 3 × 2049 in torch.float32, result 0 is off by"),
        ("crash", "off, crashed: signal 11"),
        ("hang", "off, hung: no result in 1 s"),
    ],
)
def test_only_a_kernel_that_is_right_and_faster_serves(mock, monkeypatch, capsys, name, reason):
    if name == "hang":
        monkeypatch.setattr(supervisor, "_KERNEL_SECONDS", 1)
    with patch.object(supervisor, "_COMMAND", [sys.executable, STAND_INS, name]), in_place(name) as calls:
        assert_users_call_is_right()
    assert calls.call_count == (name == "fast")

    as_a_new_process()  # the table then shows what the cache holds
    stored = verdicts.find("cosine_loss", ["triton"], 0)
    with (
        patch.object(verdicts, "find", return_value=stored),
        patch.dict(GPU_KERNELS, cosine_loss=("triton",), clear=True),
    ):
        assert main(["info", "--check-gpu"]) == 0
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.startswith("cosine_loss")
    assert f"  {reason}" in row


@pytest.mark.parametrize(
    ("name", "fault", "is_for_good"),
    [
        ("skip_a_row", "result 0 is off by nan", True),
        ("overrun", "it wrote outside a tensor", True),
        ("wait_for_the_host", "not permitted when stream is capturing", False),
        ("refuse", "failed: RuntimeError: CUDA driver version is insufficient", False),
        ("run_out_of_memory", "not checked: OutOfMemoryError", False),
    ],
)
def test_a_trial_finds_each_kind_of_fault(mock, name, fault, is_for_good):
    with in_place(name):
        verdict = trial.judge(CASES["cosine_loss"]._replace(sizes=()), "triton")
    assert fault in verdict.fault
    assert (verdict.expires is None) == is_for_good


@pytest.mark.parametrize(("operation", "kernel"), [(name, own) for name in GPU_KERNELS for own in GPU_KERNELS[name]])
def test_each_real_kernel_passes_a_problem_that_a_wrong_answer_fails(mock, operation, kernel):
    with torch.device("cuda"):
        problem = next(iter(CASES[operation].awkward(kernel)))
    with backends.forcing(kernel):
        problem.verify(problem.run())
        results = problem.run()
    results[0].copy_(results[0].flatten().roll(1).view_as(results[0]))
    with pytest.raises(trial.WrongResult):
        problem.verify(results)


@pytest.mark.parametrize(
    ("operation", "kernel"), [("FGIM", "tiles"), ("full-loss FGIM", "cuda"), ("greedy decoding", "graph")]
)
def test_a_real_kernel_passes_between_guards_and_in_a_graph(mock, operation, kernel):
    assert trial.judge(CASES[operation]._replace(sizes=()), kernel).fault is None


def test_each_size_takes_the_kernel_that_was_fastest_near_it(mock, scripted):
    scripted(triton=[[4, 1, 1.02], [100, 1, 2], [10_000, 1, 9]], graph=[[4, 2, 1], [100, 1, 3], [10_000, 1, 2]])
    offered = "triton", "graph", "torch"
    found = [serving("greedy decoding", rows, offered) for rows in (1, 20, 21, 1000, 1001, 10**6)]
    assert found == ["torch", "torch", "graph", "graph", "triton", "triton"]
    assert serving("greedy decoding", 100, ["triton", "torch"]) == "triton"


def test_a_crash_takes_no_other_kernel_with_it(mock, scripted):
    starts = scripted(triton="crash")
    assert serving("greedy decoding") == "graph"
    assert starts() == ["triton graph", "graph"]


def test_a_verdict_is_kept_until_what_it_rests_on_changes(mock, scripted, monkeypatch):
    starts = scripted()
    changes = [
        lambda: monkeypatch.setattr(mock.properties, "name", "Another GPU"),
        lambda: monkeypatch.setattr(verdicts, "_driver", lambda: "another driver"),
        lambda: monkeypatch.setattr(verdicts, "_triton_version", lambda: "99"),
        lambda: monkeypatch.setattr(verdicts, "_kernel_hash", lambda: "edited"),
        lambda: [path.write_text('{"triton": [nu') for path in verdicts.folder().glob("*/*.json")],
        lambda: [path.write_text('{"triton": 7}') for path in verdicts.folder().glob("*/*.json")],
    ]
    for count, change in enumerate([bool, *changes], 1):
        change()
        for _ in range(2):
            as_a_new_process()
            assert serving() == "triton"
            assert len(starts()) == count


def test_a_gpu_that_cannot_be_used_now_is_checked_again_later(mock, scripted, monkeypatch, caplog):
    scripted(**{"last words": "all CUDA-capable devices are busy"})
    assert serving() == "reference"
    assert "not checked: exit status 1; all CUDA-capable devices are busy" in caplog.text

    scripted()
    as_a_new_process()
    assert serving() == "reference"
    as_a_new_process()
    monkeypatch.setattr(verdicts, "time", SimpleNamespace(time=lambda: time.time() + supervisor.RETRY_SECONDS))
    assert serving() == "triton"


def test_with_a_cache_that_cannot_be_written_a_process_checks_once(mock, scripted, monkeypatch, tmp_path):
    starts = scripted()
    (tmp_path / "a file").touch()
    monkeypatch.setenv("EMB2EMB_CACHE", str(tmp_path / "a file" / "cache"))
    assert [serving(), serving()] == ["triton", "triton"]
    assert len(starts()) == 1


def test_ranks_that_start_together_share_one_check(mock, scripted, tmp_path):
    starts = scripted(delay=1)
    rank = """
import json, sys, torch, types
from emb2emb_fast.ops import supervisor, verdicts
supervisor._COMMAND = json.loads(sys.argv[1])
torch.cuda.get_device_name = str
verdicts.machine = lambda index: {}
print(flush=True)
input()
print(verdicts.find("cosine_loss", ["triton"], int(sys.argv[2]))["triton"].gains())
"""
    command, pipes = json.dumps(supervisor._COMMAND, default=str), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    ranks = [subprocess.Popen([sys.executable, "-c", rank, command, index], text=True, **pipes) for index in "01"]
    for process in ranks:
        process.stdout.readline()
    for process in ranks:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[0] for process in ranks] == ["{64: 2.0}\n"] * 2
    assert len(starts()) == 1


def test_no_check_starts_during_a_capture(mock, scripted):
    starts, found = scripted(), []
    graphs.capture(lambda: found.append(serving()))
    assert (found, starts()) == (["reference"], [])
    assert serving() == "triton"
    as_a_new_process()
    graphs.capture(lambda: found.append(serving()))
    assert found[1] == "triton"


@pytest.mark.parametrize(("timings", "is_used"), [([[64, 1, 2]], True), ([[64, 2, 1]], False)])
def test_torch_compile_follows_the_verdict_in_one_graph(unchecked, scripted, monkeypatch, timings, is_used):
    """The compiler cannot see through the mock, so this takes its own pretend tensors."""
    starts, traced = scripted(triton=timings), []
    functions = mock_gpu.cuda_functions()
    for name in ("get_device_name", "get_device_properties", "is_current_stream_capturing"):
        monkeypatch.setattr(torch.cuda, name, functions[name])
    monkeypatch.setitem(backends._DEVICES, "triton", "cuda")

    def note(graph, inputs):
        traced.append(graph.code)
        return lambda a, b: [a]

    torch.compiler.reset()
    with torch._subclasses.FakeTensorMode():
        a, b = torch.empty(5, 9, device="cuda"), torch.empty(5, 9, device="cuda")
    torch.compile(per_row, fullgraph=True, backend=note)(a, b)
    assert ["cosine_loss_triton" in code for code in traced] == [is_used]
    assert len(starts()) == 1


@pytest.mark.parametrize(("setting", "expected"), [("0", "torch"), ("off", "torch"), ("1", "triton")])
def test_the_variable_turns_the_check_off(mock, scripted, monkeypatch, setting, expected):
    starts = scripted()
    monkeypatch.setattr(backends, "_GPU_SETTING", setting)
    assert serving("greedy decoding", offered=["triton", "graph", "torch"]) == expected
    assert backends.is_on("a training step", torch.device("cuda", 0)) == (setting == "1")
    assert not starts()


@pytest.mark.parametrize("kind", ["ROCm", "sm_75"])
def test_other_gpus_take_the_floor_unchecked(mock, scripted, monkeypatch, kind):
    starts = scripted()
    monkeypatch.setattr(*((torch.version, "hip", "6.4") if kind == "ROCm" else (mock.properties, "major", 7)))
    with ef.use_backend("gpu"):
        assert serving("greedy decoding", offered=["triton", "graph", "torch"]) == "torch"
    assert serving() == "reference"
    assert not starts()
    with ef.use_backend("triton"), pytest.raises(ef.BackendError, match=r"NVIDIA|sm_80"):
        serving()


def test_a_kernel_that_fails_later_gives_way_with_one_warning(mock, scripted):
    scripted()
    with in_place("refuse") as calls, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert_users_call_is_right()
        with ef.use_backend("triton"), pytest.raises(ef.BackendError, match="driver version"):
            assert_users_call_is_right()
    assert calls.call_count == 2
    assert ["driver version is insufficient" in str(warning.message) for warning in caught] == [True]


def test_a_cuda_module_that_does_not_load_is_named_once(mock, scripted, monkeypatch):
    starts = scripted()
    monkeypatch.setitem(backends.load_failures, "cuda", "emb2emb_fast cannot load its cuda kernels: undefined symbol")
    del backends._DEVICES["cuda"]
    with pytest.warns(backends.FallbackWarning, match="undefined symbol") as caught:
        assert [serving("FGIM"), serving("FGIM")] == ["triton", "triton"]
    assert (len(caught), starts()) == (1, ["triton tiles graph"])


def test_fgim_outlives_a_launch_that_fails(mock, scripted, monkeypatch):
    scripted(cuda=[[64, 1, 9]])
    with torch.device("cuda"):
        search, z = ef.FGIM(network(8, 12, 1)), torch.randn(3, 8)
    with ef.use_backend("reference"):
        expected = search(z)
    monkeypatch.setattr(backends, "cuda_extension", SimpleNamespace())
    with pytest.warns(backends.FallbackWarning, match="the cuda kernel of FGIM failed"):
        torch.testing.assert_close(search(z).cpu(), expected.cpu())
    assert search.backend_for(z) != "cuda"


@pytest.mark.parametrize("weights", [(1, 10), "auto"])
def test_the_dense_fgim_outlives_a_kernel_that_does_not_compile(mock, scripted, monkeypatch, weights):
    scripted(tiles=[[64, 1, 9]])
    with torch.device("cuda"):
        search, z = ef.FGIM(random_head("GELU", 8, 12, 1), weights=weights), torch.randn(3, 8)
    with ef.use_backend("reference"):
        expected = search(z)
    assert search.backend_for(z) == "triton"
    monkeypatch.setitem(sys.modules, "emb2emb_fast.ops.triton.dense.launch", None)
    monkeypatch.delattr("emb2emb_fast.ops.triton.dense.launch", raising=False)
    with pytest.warns(backends.FallbackWarning, match="the tiles kernel of"), torch.inference_mode():
        torch.testing.assert_close(search(z.clone()).cpu(), expected.cpu())
    assert "no kernel is on" in search.why(z)


def test_the_command_checks_again_and_prints_json(mock, scripted, capsys):
    scripted(triton=[[64, 2, 1]])
    assert serving() == "reference"
    scripted(triton=[[64, 1, 4]])
    assert main(["info", "--check-gpu", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    found = {(row["operation"], row["kernel"]): row["verdict"] for row in report["findings"]}
    assert report["gpu"].startswith("Mock GPU, sm_90")
    assert len(found) == sum(map(len, GPU_KERNELS.values()))
    assert (found["greedy decoding", "triton"], found["greedy decoding", "graph"]) == (
        "on",
        "on, where triton cannot serve",
    )
    as_a_new_process()
    assert serving() == "triton"


def test_the_command_says_when_there_is_no_gpu(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main(["info", "--check-gpu"]) == 2
    assert "no GPU" in capsys.readouterr().err
