"""Forward and backward passes. "Published" is eager PyTorch."""

import pytest
import torch
from baselines.graphs import graphed
from harness import on_gpu
from torch.nn import functional as F

import emb2emb_fast as ef


def race_gradients(race, group, case, ours, eager, inputs, upstream, in_a_graph=False, **limit):
    def with_gradients(function):
        return lambda: torch.autograd.grad(function(), inputs, upstream)

    rivals = {"published": eager, "best PyTorch: eager": eager, "best PyTorch: compiled": torch.compile(eager)}
    rivals = {name: with_gradients(rival) for name, rival in rivals.items()}
    for rival in rivals.values():
        torch.testing.assert_close(with_gradients(ours)(), rival(), atol=1e-4, rtol=1e-4)
    turns = 3 if on_gpu() else 25  # a processor's cores are shared, and its ratios here are near one
    if on_gpu():
        rivals["best PyTorch: graph"] = graphed(rivals["best PyTorch: compiled"])
    own = graphed(with_gradients(ours)) if in_a_graph else with_gradients(ours)
    race(group + ", ours in a graph too" * in_a_graph, case, own, rivals, turns=turns, **limit)


def test_offset_layer(race):
    net, y = ef.OffsetNet(512), torch.randn(64, 512, requires_grad=True)

    def eager():
        return y + net.mapping_out[0](F.selu(net.mapping_in[0](y)))

    inputs = [y, *net.parameters()]
    race_gradients(
        race, "OffsetNet", "64 × 512", lambda: net(y), eager, inputs, torch.randn_like(y), flops=12 * 64 * 512**2
    )


def test_cosine_loss(race):
    a, b = (torch.randn(1000, 512, requires_grad=True) for _ in range(2))

    def eager():
        return (1 - F.cosine_similarity(a, b)).mean()

    race_gradients(
        race, "Cosine loss", "1000 × 512", lambda: ef.cosine_loss(a, b), eager, [a, b], None, traffic=6 * a.nbytes
    )


@pytest.mark.parametrize("in_a_graph", [False, True], ids=["eager", "graphed"])
def test_offset_layer_with_cosine_loss(race, rows, in_a_graph):
    if not on_gpu():
        pytest.skip("on a CPU the two have their own targets")
    net, (y, target) = ef.OffsetNet(512), torch.randn(2, rows, 512)

    def eager():
        return (1 - F.cosine_similarity(y + net.mapping_out[0](F.selu(net.mapping_in[0](y))), target)).mean()

    problem = lambda: ef.cosine_loss(net(y), target), eager, list(net.parameters()), None, in_a_graph
    race_gradients(race, "OffsetNet with cosine loss", f"batch {rows}", *problem, flops=10 * rows * 512**2)
