"""The search's arithmetic, on every back end."""

from functools import cache

import pytest
import torch
from emulation import affordable
from fgim_oracle import Definition, assert_follows, assert_searches_by_definition, network
from hypothesis import given
from hypothesis import strategies as st
from workloads import load_fixture

import emb2emb_fast as ef

pytestmark = [pytest.mark.also_on("cuda", "triton", "torch"), pytest.mark.usefixtures("poisoned_results")]

NAN = torch.nan
FULL = {"style_weight": 0.5, "adversarial_weight": 0.3}
CASES = {
    "one hidden layer": ((33, 65, 1), 0.0, {}),
    "high threshold": ((16, 64, 1), 0.0, {"threshold": 0.9999}),
    "no hidden layer": ((7, 1), 0.0, {}),
    "deep and leaky, with decay": ((20, 100, 50, 1), 0.2, {"weights": (20, 200, 2000), "decay": 0.9, "max_steps": 5}),
    "three hidden layers": ((12, 40, 17, 130, 1), 0.0, {"weights": (100, 3000), "max_steps": 8}),
    "out of reach": ((9, 30, 1), 0.0, {"weights": (0.01, 0.03, 0.02), "max_steps": 3}),
    "cosine": ((24, 31, 1), 0.0, {"style_weight": 0.3}),
    "full loss": ((24, 70, 1), 0.0, FULL | {"discriminator": (24, 30, 33, 1), "threshold": 0.99}),
    "two logits": ((10, 20, 1), 0.1, FULL | {"discriminator": (10, 12, 2)}),
    "linear discriminator": ((10, 20, 1), 0.0, {"adversarial_weight": 0.5, "discriminator": (10, 2)}),
    "aspects": ((18, 48, 20, 3), 0.2, {"weights": (5, 30), "tolerance": 0.15}),
    "aspects, full loss": (
        (18, 48, 2),
        0.0,
        FULL | {"discriminator": (18, 9, 1), "weights": (3, 10), "tolerance": 0.2},
    ),
}


@cache
def problem(name, device, rows):
    sizes, slope, settings = CASES[name]
    torch.manual_seed(0)
    classifier, z = network(*sizes, slope=slope), torch.randn(rows, sizes[0])
    target = torch.tensor([0, 1, 0.7, NAN] if sizes[-1] > 1 else [0.0, 1.0])
    target = target[torch.randint(len(target), (len(z), sizes[-1]))]
    if "discriminator" in settings:
        settings = settings | {"discriminator": network(*settings["discriminator"])}
    source = z + torch.randn_like(z) if "full" in name else None
    return classifier, (z, target, source), settings, Definition(classifier, z, target, source, **settings)


@pytest.mark.parametrize("name", CASES)
def test_follows_the_definition(backend, gram, name):
    few = 16 if "aspects" in name else 3  # few rows meet several aspects
    classifier, arguments, settings, expected = problem(name, torch.get_default_device(), affordable(backend, 20, few))
    rows = torch.randperm(affordable(backend, 300, few)) % len(arguments[0])  # past every tile's size
    arguments = [None if argument is None else argument[rows] for argument in arguments]
    result = ef.FGIM(classifier, **settings).search(*arguments)
    assert_follows(result, expected, rows)
    torch.testing.assert_close(result.distance, (result.z - arguments[0]).norm(dim=1), atol=1e-4, rtol=1e-4)
    assert result.success.any() != (name == "out of reach")

    gap = (classifier(result.z).double().sigmoid() - arguments[1]).nan_to_num(0).abs().amax(1)
    torch.testing.assert_close(result.confidence, 1 - gap.float(), atol=1e-4, rtol=0)
    assert (gap[result.success] < settings.get("tolerance", 1 - settings.get("threshold", 0.9))).all()


@given(
    dim=st.integers(1, 70),
    hidden=st.integers(1, 140),
    rows=st.integers(1, 8),
    step=st.integers(1, 2),
    bias=st.booleans(),
)
def test_any_shape_and_stride(backend, gram, dim, hidden, rows, step, bias):
    torch.manual_seed(dim + hidden)
    z = torch.randn(dim * step, rows).t()[:, ::step]
    assert_searches_by_definition(network(dim, hidden, 1, slope=0.1, bias=bias), z, 1, weights=(1, 4), max_steps=4)


@pytest.mark.parametrize("full", [False, True])
def test_bad_rows_come_back_and_harm_no_other(backend, gram, full):
    settings = FULL | {"discriminator": network(12, 9, 1)} if full else {}
    fgim, z = ef.FGIM(network(12, 30, 1), **settings), torch.randn(7, 12)
    z[6] = 0
    clean = fgim.search(z)
    z[1, 3], z[4, 11] = NAN, -torch.inf
    result, good = fgim.search(z), [0, 2, 3, 5, 6]
    torch.testing.assert_close(result.z[[1, 4]], z[[1, 4]], equal_nan=True)
    torch.testing.assert_close([part[good] for part in result], [part[good] for part in clean], atol=1e-4, rtol=1e-4)
    assert not result.success[[1, 4]].any()


@pytest.mark.also_on("cuda", "triton", "tiles", "torch")
def test_an_end_point_that_overflows_is_passed_over(backend, gram):
    classifier, z = network(6, 1), torch.randn(3, 6)
    classifier[0].weight.data.mul_(100)
    result = ef.FGIM(classifier, weights=(3e38,), tolerance=1e-9).search(z, 0.5)
    assert torch.equal(result.z, z)
    assert (result.success.tolist(), result.steps.tolist()) == ([False] * 3, [30] * 3)
    assert ef.FGIM(classifier, weights=(3e38, 1e-9), tolerance=1e-9).search(z, 0.5).weight_index.tolist() == [1] * 3


@pytest.mark.also_on("cuda")
def test_rows_do_not_depend_on_their_batch(backend, gram):
    fgim, z = ef.FGIM(network(20, 50, 1)), torch.randn(301, 20)
    whole = fgim.search(z)
    for row in (0, 150, 300):
        torch.testing.assert_close(list(fgim.search(z[row : row + 1])), [part[row : row + 1] for part in whole])
    assert fgim.search(z[:0]).z.shape == (0, 20)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("half_network", [False, True])
def test_half_precision_successes_hold(backend, gram, dtype, half_network):
    classifier, z = (
        network(32, 64, 1).to(dtype if half_network else torch.float32),
        torch.randn(affordable(backend, 100), 32).to(dtype),
    )
    result = ef.FGIM(classifier).search(z)
    assert result.z.dtype == ef.FGIM(classifier)(z[:0]).dtype == dtype
    assert result.success.float().mean() > 0.95
    assert (classifier(result.z.to(classifier[0].weight.dtype)).double().sigmoid()[result.success] > 0.9).all()


def test_uses_the_present_weights(backend, gram):
    classifier, z = network(16, 40, 1), torch.randn(affordable(backend, 6), 16)
    fgim = ef.FGIM(classifier)
    fgim(z)
    for parameter in classifier.parameters():
        parameter.data.view(-1)[-1] += 0.5  # raises no version counter
        assert_follows(fgim.search(z), Definition(classifier, z, 1))


def test_a_unit_that_is_masked_by_its_bias_costs_no_success(backend, gram):
    classifier = network(64, 64, 1)
    classifier[0].bias.data[0] = -1e9
    assert ef.FGIM(classifier).search(torch.randn(affordable(backend, 200), 64)).success.all()


@pytest.mark.also_on("cuda", "triton", "tiles", "torch")
def test_a_narrow_window_is_reached_in_half_precision(backend, gram):
    classifier, z = network(64, 64, 1).bfloat16(), torch.randn(affordable(backend, 200), 64).bfloat16()
    result = ef.FGIM(classifier, tolerance=1e-3).search(z, 0.7)
    assert result.success.float().mean() > 0.95
    assert ((classifier(result.z).double().sigmoid() - 0.7).abs()[result.success] < 1e-3).all()


def test_no_answer_overflows_half_precision(backend, gram):
    z = torch.randn(affordable(backend, 200), 64).half()
    assert ef.FGIM(network(64, 64, 1).half(), weights=(1e7,)).search(z).z.isfinite().all()


@pytest.mark.also_on("cuda")
@pytest.mark.parametrize("dim", [1, 2])
def test_successes_hold_on_tiny_vectors_under_the_cosine_loss(backend, gram, dim):
    classifier, z = network(dim, 64, 1), 1e-3 * torch.randn(affordable(backend, 200), dim)
    result = ef.FGIM(classifier, style_weight=0.5).search(z)
    assert result.success.any()
    assert (classifier(result.z).sigmoid()[result.success] > 0.9).all()


@cache
def fixture_problem(path, threshold, full, device, rows):
    classifier, discriminator, z, target = load_fixture(path)
    settings = {"style_weight": 0.5, "adversarial_weight": 0.008, "discriminator": discriminator} if full else {}
    z, target, settings = z[:rows], target[:rows], settings | {"threshold": threshold}
    return ef.FGIM(classifier, **settings), z, target, Definition(classifier, z, target, **settings)


@pytest.mark.parametrize(("threshold", "full"), [(0.9, False), (0.9999, False), (0.9999, True)])
def test_trained_networks_against_float64(backend, gram, shared, threshold, full):
    path, device = shared("fixtures/yelp512.safetensors"), torch.get_default_device()
    fgim, z, target, expected = fixture_problem(path, threshold, full, device, affordable(backend, 40))
    result = fgim.search(z, target)
    assert_follows(result, expected)
    gap = (fgim.classifier(result.z)[:, 0].double().sigmoid() - target).abs()
    assert (gap[result.success] < 1 - threshold).all()
