"""Which GPU a run takes, and whose random numbers it uses. The GPUs are mocked."""

from contextlib import contextmanager

import pytest
import torch
import toy

import emb2emb_fast as ef
from emb2emb_fast.randomness import own_random_state
from emb2emb_fast.training import pipeline


@pytest.mark.parametrize(
    ("device", "distributed", "visible", "wanted"),
    [
        ("cuda", True, 4, "cuda:2"),
        ("cuda", True, 1, "cuda:0"),
        ("cuda:1", True, 4, "cuda:1"),
        ("cuda", False, 4, "cuda"),
    ],
)
def test_each_process_of_a_job_takes_its_own_gpu(monkeypatch, device, distributed, visible, wanted):
    def refuse(device):
        raise ef.InputError(str(device))

    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
    monkeypatch.setattr(pipeline, "usable_device", refuse)
    with pytest.raises(ef.InputError, match=f"^{wanted}$"):
        ef.train(toy.corpus(20), device=device, distributed=distributed)


def test_the_runs_gpu_is_current_and_gets_its_generator_back(monkeypatch):
    states, current = {0: "caller's 0", 1: "caller's 1"}, [0]

    @contextmanager
    def device(target):
        current.append(target.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[-1])
    monkeypatch.setattr(torch.cuda, "get_rng_state", states.get)
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, index: states.update({index: state}))
    with own_random_state(torch.device("cuda:1")):
        assert torch.cuda.current_device() == 1
        states[1] = "the run's"
    assert (states, current) == ({0: "caller's 0", 1: "caller's 1"}, [0])
