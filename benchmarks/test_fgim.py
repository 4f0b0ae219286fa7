import copy
from functools import partial

import pytest
import torch
from baselines import fgim as rivals
from workloads import load_fixture

import emb2emb_fast as ef


@pytest.fixture(scope="module", params=["fixture", "bundled"])
def workload(request, shared, rewriter, reviews):
    if request.param == "fixture":
        return "fixture", *load_fixture(shared("fixtures/yelp512.safetensors"))
    _, texts, styles = reviews
    order = torch.randperm(len(texts), generator=torch.Generator().manual_seed(0))
    target = torch.tensor([style == "positive" for style in styles]).float()
    return (
        "bundled",
        rewriter.classifier,
        rewriter.discriminator,
        rewriter.autoencoder.encode(texts)[order],
        target[order],
    )


def usual_rivals(*problem):
    return {
        "published": partial(rivals.published, *problem),
        "one pass": partial(rivals.published, *problem, one_pass=True),
        "best PyTorch: eager": partial(rivals.derived, *problem),
        "best PyTorch: compiled": partial(rivals.derived, *problem, compiled=True),
    }


def check(result, rival):
    ends, success = rival()
    same = (result.success == success) & ((result.z - ends).norm(dim=1) < 0.02 * ends.norm(dim=1))
    assert same.float().mean() >= 0.9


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


@pytest.mark.parametrize("rows", [64, 1000])
@pytest.mark.parametrize("threshold", [0.9, 0.9999])
@pytest.mark.parametrize("fresh", [False, True], ids=["unchanged", "stepped"])
def test_classifier_loss(race, workload, threshold, rows, fresh):
    name, classifier, _, z, target = workload
    classifier, z, target = copy.deepcopy(classifier), z[:rows], target[:rows]
    fgim, weight = ef.FGIM(classifier, threshold), classifier[0].weight.detach()
    gram, problem = weight @ weight.t(), (z, target, threshold)
    contenders = usual_rivals(classifier, None, *problem)
    for variant, compiled in ("eager", False), ("compiled", True):
        contenders[f"Gram in PyTorch: {variant}"] = lambda compiled=compiled: rivals.on_preactivations(
            classifier, weight @ weight.t() if fresh else gram, *problem, compiled
        )
    result = fgim.search(z, target)
    for contender in contenders.values():
        check(result, contender)
    contenders["authors' rule"] = partial(rivals.published, classifier, None, *problem, authors_rule=True)

    race(
        f"FGIM on {name}{' after a weight update' * fresh}",
        f"{threshold}, batch {rows}",
        lambda: fgim(z, target),
        contenders,
        flops=necessary_flops(result, classifier, None, z) + fresh * len(gram) * weight.numel(),
        before=(lambda: weight.add_(torch.randn_like(weight), alpha=1e-6)) if fresh else None,
        turns=3 if fresh else 5,
    )


@pytest.mark.parametrize("rows", [64, 1000])
def test_full_loss(race, workload, rows):
    name, classifier, discriminator, z, target = workload
    z, target = z[:rows], target[:rows]
    weights = {"style_weight": rivals.STYLE_WEIGHT, "adversarial_weight": rivals.ADVERSARIAL_WEIGHT}
    fgim, problem = (
        ef.FGIM(classifier, 0.9999, discriminator=discriminator, **weights),
        (classifier, discriminator, z, target, 0.9999),
    )
    contenders = usual_rivals(*problem)
    result = fgim.search(z, target)
    for contender in contenders.values():
        check(result, contender)
    contenders["authors' rule"] = partial(rivals.published, *problem, authors_rule=True)
    flops = necessary_flops(result, classifier, discriminator, z)
    race(
        f"Full-loss FGIM on {name}", f"0.9999, batch {rows}", lambda: fgim(z, target), contenders, flops=flops, turns=3
    )
