"""The papers' search on ReLU networks."""

import copy
from functools import partial

import generated
import pytest
import torch
from answers import assert_agrees
from baselines import fgim as rivals
from harness import on_gpu
from workloads import load_fixture, repeated, widened

import emb2emb_fast as ef


@pytest.fixture(scope="module", params=["bundled", "fixture", "synthetic d = 1024"])
def workload(request, shared, rewriter):
    if request.param == "bundled":
        texts, labels = generated.reviews(1000, seed=1)
        return (
            "bundled",
            rewriter.classifier,
            rewriter.discriminator,
            rewriter.autoencoder.encode(texts),
            1 - labels[:, 0],
        )
    if request.param == "fixture":
        return "fixture", *load_fixture(shared("fixtures/yelp512.safetensors"))
    if not on_gpu():
        pytest.skip("this size is for a GPU")
    return request.param, *widened(*load_fixture(shared("fixtures/yelp512.safetensors")))


def usual_rivals(*problem):
    return {
        "published": partial(rivals.published, *problem),
        "best PyTorch: eager": partial(rivals.derived, *problem),
        "best PyTorch: compiled": partial(rivals.derived, *problem, compiled=True),
    } | ({"best PyTorch: graph": rivals.Graphed(*problem)} if on_gpu() else {})


def necessary_flops(result, classifier, discriminator, z):
    """The first product, two more over the active units, and a pass a step. Flips count as free."""
    steps = int((result.steps + rivals.STEPS * result.weight_index).sum())
    flops = 0
    for network in filter(None, (classifier, discriminator)):
        units, dim = network[0].weight.shape
        active = int((network[0](z) > 0).sum())
        flops += 2 * (len(z) * units * dim + active * (units + dim)) + 6 * steps * units
        if network is discriminator:
            flops += 2 * steps * active // len(z) * network[2].out_features
    return flops


@pytest.mark.parametrize("threshold", [0.9, 0.9999])
@pytest.mark.parametrize("fresh", [False, True], ids=["unchanged", "stepped"])
def test_classifier_loss(race, workload, threshold, rows, fresh):
    if fresh and on_gpu():
        pytest.skip("a GPU keeps nothing from one call to the next")
    name, classifier, _, z, target = workload
    classifier, z, target = copy.deepcopy(classifier), repeated(z, rows), target[torch.arange(rows) % len(z)]
    fgim, weight = ef.FGIM(classifier, threshold, rivals.WEIGHTS), classifier[0].weight.detach()
    gram, problem = weight @ weight.t(), (z, target, threshold)
    contenders = usual_rivals(classifier, None, *problem)
    for variant, compiled in ("eager", False), ("compiled", True):
        contenders[f"best PyTorch: Gram, {variant}"] = lambda compiled=compiled: rivals.on_preactivations(
            classifier, weight @ weight.t() if fresh else gram, *problem, compiled
        )
    result = fgim.search(z, target)
    for contender in contenders.values():
        assert_agrees(result, z, contender)
    contenders["authors' rule"] = partial(rivals.published, classifier, None, *problem, authors_rule=True)

    def update():
        weight.add_(torch.randn_like(weight), alpha=1e-6)

    race(
        f"FGIM on {name}{' after a weight update' * fresh}",
        f"{threshold}, batch {rows}",
        lambda: fgim(z, target),
        contenders,
        flops=necessary_flops(result, classifier, None, z) + fresh * len(gram) * weight.numel(),
        before=update if fresh else None,
        turns=3 if fresh else 5,
    )


def test_full_loss(race, workload, rows):
    name, classifier, discriminator, z, target = workload
    z, target = repeated(z, rows), target[torch.arange(rows) % len(z)]
    weights = {"style_weight": rivals.STYLE_WEIGHT, "adversarial_weight": rivals.ADVERSARIAL_WEIGHT}
    fgim, problem = (
        ef.FGIM(classifier, 0.9999, rivals.WEIGHTS, discriminator=discriminator, **weights),
        (classifier, discriminator, z, target, 0.9999),
    )
    contenders = usual_rivals(*problem)
    result = fgim.search(z, target)
    for contender in contenders.values():
        assert_agrees(result, z, contender)
    contenders["authors' rule"] = partial(rivals.published, *problem, authors_rule=True)
    flops = necessary_flops(result, classifier, discriminator, z)
    race(
        f"Full-loss FGIM on {name}", f"0.9999, batch {rows}", lambda: fgim(z, target), contenders, flops=flops, turns=3
    )


def test_the_papers_time_column(race, workload):
    """Here "ours" is the eager mapping, so each ratio is the time that a method adds, as the paper counts it."""
    name, classifier, discriminator, z, target = workload
    z, target, network = z[:64], target[:64], ef.OffsetNet(z.shape[1]).requires_grad_(False)
    weights = {"style_weight": rivals.STYLE_WEIGHT, "adversarial_weight": rivals.ADVERSARIAL_WEIGHT}
    methods = {
        "FGIM": partial(ef.FGIM(classifier, 0.9, rivals.WEIGHTS), z, target),
        "full-loss FGIM": partial(
            ef.FGIM(classifier, 0.9, rivals.WEIGHTS, discriminator=discriminator, **weights), z, target
        ),
    }
    assert all(
        ((classifier(method())[:, 0].sigmoid() - target).abs() < 0.1).float().mean() > 0.9
        for method in methods.values()
    )
    inner, outer = network.mapping_in[0], network.mapping_out[0]
    race(f"Eager mapping on {name}", "64 rows, 0.9", lambda: z + outer(torch.selu(inner(z))), methods)
