"""The ladder on the heads that people train, against the loop that they would write."""

import copy
import subprocess
import sys
from functools import partial

import pytest
import torch
from answers import assert_agrees, assert_successes_hold
from baselines.fgim import STEPS, WEIGHTS, users_loop
from generated import head_and_vectors
from harness import on_gpu
from workloads import repeated

import emb2emb_fast as ef

CPU_ROWS = [32, 256]
# On vectors of length 1, the paper's weights need one step.
LADDERS = ["one step", "many steps"]


def mean_steps(result):
    return (result.steps + STEPS * result.weight_index).float().mean()


def slow_weights(head, z, target):
    """The paper's weights, made smaller until a row takes ten steps."""
    weights = WEIGHTS
    while mean_steps(ef.FGIM(head, weights=weights).search(z[:256], target[:256])) < 10:
        weights = tuple(weight / 1.25 for weight in weights)
    return weights


def contenders(head, z, target, rows, ladder):
    """Our search and the user's loop, checked against each other, and the mean number of steps."""
    weights = WEIGHTS if ladder == "one step" else slow_weights(head, z, target)
    z, target = repeated(z, rows), target[torch.arange(rows) % len(z)]
    fgim, loop = ef.FGIM(head, weights=weights), partial(users_loop, head, z, target, 0.9, weights)
    result = fgim.search(z, target)
    assert_agrees(result, z, loop)
    assert_successes_hold(result, head, target, 0.9)
    steps = round(float(mean_steps(result)))
    return partial(fgim, z, target), {"a user's loop": loop}, f"{steps} step{'s' * (steps != 1)}"


@pytest.mark.parametrize("ladder", LADDERS)
@pytest.mark.parametrize(("dim", "units"), [(384, 256), (512, 512), (768, 3072)])
def test_changing_weights(race, dim, units, ladder, rows):
    if on_gpu():
        pytest.skip("a GPU keeps nothing from one call to the next")
    head, z, target = copy.deepcopy(head_and_vectors("ReLU", dim, units))
    ours, rivals, steps = contenders(head, z, target, rows, ladder)

    def update():
        for weight in head.parameters():
            weight.data.mul_(1 + 1e-6)

    race("Weights changed each call", f"{dim}-{units}, {steps}, batch {rows}", ours, rivals, turns=5, before=update)


@pytest.mark.parametrize("name", ["GELU", "Tanh", "LayerNorm", "residual"])
def test_smooth_head(race, name, rows):
    ours, rivals, steps = contenders(*head_and_vectors(name, 384, 256), rows, "many steps")
    race("Smooth heads", f"{name}, {steps}, batch {rows}", ours, rivals, turns=5)


@pytest.mark.parametrize("ladder", LADDERS)
def test_fallback(race, ladder, rows):
    ours, rivals, steps = contenders(*head_and_vectors("GELU", 384, 256), rows, ladder)
    with ef.use_backend("reference"):
        race("Fallback", f"{steps}, batch {rows}", ours, rivals, turns=3)


@pytest.mark.parametrize(("name", "weights"), [("ReLU", (3e-4, 3e-3)), ("GELU", "auto")])
def test_ten_times_the_rows(race, name, weights):
    """Here the "rival" is our own search of ten times the rows, so a ratio of 10 is linear."""
    head, z, target = head_and_vectors(name, 384, 256)
    fgim, more = ef.FGIM(head, weights=weights), (repeated(z, 10 * len(z)), target.repeat(10))
    assert_successes_hold(fgim.search(*more), head, more[1], 0.9)
    race(
        "Scaling",
        f"{name}, 2,000 rows",
        partial(fgim, z, target),
        {"ten times the rows": partial(fgim, *more)},
        turns=3,
    )


_PEAK = """
import re, sys, torch, emb2emb_fast as ef
from torch import nn
head = nn.Sequential(nn.Linear(384, 256), getattr(nn, sys.argv[1])(), nn.Linear(256, 1))
fgim = ef.FGIM(head, weights="auto" if sys.argv[2] == "auto" else (1, 10), max_steps=3)
fgim(torch.randn(500, 384))
z = torch.randn(int(sys.argv[3]), 384)
peak = lambda: 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
fgim(z)
print((peak() - before) / z.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("activation", "weights"), [("ReLU", "ladder"), ("GELU", "ladder"), ("GELU", "auto")])
def test_memory_is_linear(note, activation, weights):
    command = sys.executable, "-c", _PEAK, activation, weights
    shares = [float(subprocess.check_output([*command, str(rows)])) for rows in (20_000, 200_000)]
    note(f"Memory, {activation}, {weights}: {shares[0]:.1f} times z's at 20,000 rows, and {shares[1]:.1f} at 200,000")
    assert shares[1] < 3
