"""The ladder on a smooth head, against the rivals that a GPU has."""

import copy
from functools import partial

import pytest
import torch
from answers import assert_agrees
from baselines import fgim as rivals
from generated import head_and_vectors
from workloads import repeated

import emb2emb_fast as ef
from emb2emb_fast.ops import backends

THRESHOLD = 0.9


@pytest.fixture(scope="module")
def workload(device):
    """A trained GELU head, with its inputs rescaled until the paper's weights need ten steps a row."""
    if device == "cpu":
        pytest.skip("on a CPU, test_smooth_head has the target")
    head, z, target = copy.deepcopy(head_and_vectors("GELU", 512, 512))
    while True:
        result = ef.FGIM(head.requires_grad_(False), THRESHOLD, rivals.WEIGHTS).search(z[:64], target[:64])
        if (result.steps + rivals.STEPS * result.weight_index).float().mean() >= 10:
            return head, z, target
        z = 1.25 * z
        head[0].weight /= 1.25


def test_gelu_head(race, workload, rows):
    head, z, target = workload
    z, target = repeated(z, rows), target[torch.arange(rows) % len(z)]
    fgim = ef.FGIM(head, THRESHOLD, rivals.WEIGHTS)

    def in_pytorch(kernel):
        with backends.forcing(kernel):
            return fgim.search(z, target)[:2]

    contenders = {
        "published": partial(rivals.published, head, None, z, target, THRESHOLD),
        "best PyTorch: a user's loop": partial(rivals.users_loop, head, z, target, THRESHOLD),
        "best PyTorch: graph": partial(in_pytorch, "graph"),
    }
    result = fgim.search(z, target)
    for contender in 2 * [*contenders.values()]:  # a graph is captured on the second call
        assert_agrees(result, z, contender)
    contenders["authors' rule"] = partial(contenders["published"], authors_rule=True)
    race("FGIM on a GELU head", f"{THRESHOLD}, batch {rows}", lambda: fgim(z, target), contenders, turns=3)
