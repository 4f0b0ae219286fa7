"""The budget, on a clock that only the test advances."""

from types import SimpleNamespace

import pytest
import torch

from emb2emb_fast.training import loop


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def fit(run, clock, name, epochs=1000, die_at=None):
    """A stage whose steps take a second. Under a constant gradient, each of Adam's steps is its learning rate."""
    layer, places = torch.nn.Linear(1, 1, bias=False), []

    def loss(rows):
        if clock.now == die_at:
            raise KeyboardInterrupt
        clock.now += 1
        places.append(layer.weight.item())
        return layer.weight.sum()

    run.fit(name, loss, lambda: [torch.zeros(1)] * 5, epochs, {layer: 0.01})
    return -torch.tensor(places).diff() / 0.01


def new_run(folder=None):
    run = loop.Run(200, 0, False)
    run.plan({"short": 2, "long": 1, "finishing": 1})
    run.folder = folder
    return run


def test_every_gpu_is_seeded(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeds.append)
    new_run().reseed("a stage")
    assert seeds == [torch.initial_seed()]


def test_unused_time_passes_on_and_the_schedule_fits_the_share(clock):
    run = new_run()
    fit(run, clock, "short", epochs=4)
    assert clock.now == 20
    rates = fit(run, clock, "long")
    assert clock.now == 20 + 180 / 2
    assert rates[0] < 0.1
    assert rates[20] == pytest.approx(1, abs=0.02)
    assert rates[-1] < 0.05


def test_time_spent_before_a_kill_still_counts(clock, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(new_run(tmp_path), clock, "short", die_at=60)
    clock.now = 5000.0
    run = new_run(tmp_path)
    fit(run, clock, "short")
    assert run.clock() == 100
    assert clock.now - 5000 < 40 + 12
