"""`weights="auto"`, against closed forms and a general optimizer, and the constraints under both kinds of search."""

import copy
import math
from functools import cache

import pytest
import torch
from emulation import affordable
from heads import random_head
from scipy.optimize import minimize
from torch import nn
from torch.nn import functional as F

import emb2emb_fast as ef

pytestmark = [pytest.mark.also_on("tiles"), pytest.mark.usefixtures("poisoned_results")]

BOUND = math.log(9)


def nearest(head, **settings):
    return ef.FGIM(head, weights="auto", **settings)


@pytest.mark.parametrize(("norm", "dual"), [(2, 2), (math.inf, 1)])
@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_a_linear_head_gets_the_closed_form(backend, norm, dual, scale):
    head, z = nn.Linear(50, 1), scale * torch.randn(affordable(backend, 130, 70 if scale == 1 else 32), 50)
    head.weight.data *= 3 / scale
    result = nearest(head, norm=norm).search(z)
    needed = ((BOUND - head(z)[:, 0]) / head.weight.norm(dual)).clamp(min=0)
    assert result.success.all()
    assert (head(result.z) > BOUND).all()
    torch.testing.assert_close(result.distance, needed, rtol=0.005, atol=1e-4 * scale)
    torch.testing.assert_close(result.distance, (result.z - z).norm(norm, dim=1))
    assert torch.equal(result.steps == 0, needed == 0)


def least_move(margins, z, bounds=None):
    """The shortest move after which no margin is negative, by SLSQP."""
    found = minimize(
        lambda x: (((x - z) ** 2).sum() / 2, x - z),
        z,
        jac=True,
        bounds=bounds,
        constraints={
            "type": "ineq",
            "fun": lambda x: margins(torch.tensor(x)[None]).detach().numpy(),
            "jac": lambda x: torch.autograd.functional.jacobian(margins, torch.tensor(x)[None])[:, 0].numpy(),
        },
    )
    return math.sqrt(2 * found.fun) if found.success else math.nan


def hold(logit):
    return torch.stack([logit - math.log(0.4 / 0.6), math.log(0.6 / 0.4) - logit])


CASES = {
    "GELU": ("GELU", 1, {}, 1, lambda o: o - BOUND),
    "ReLU": ("ReLU", 1, {}, 0, lambda o: -o - BOUND),
    "LayerNorm": ("LayerNorm", 1, {}, 1, lambda o: o - BOUND),
    "residual": ("residual", 1, {}, 1, lambda o: o - BOUND),
    "softmax": ("SiLU", 4, {"output": "softmax"}, 2, lambda o: o.log_softmax(0)[2:3] - math.log(0.9)),
    "value": ("SiLU", 1, {"output": "value", "tolerance": 0.05}, 3, lambda o: torch.cat([o - 2.95, 3.05 - o])),
    "flip and hold": ("GELU", 3, {}, [[1, 0.5, math.nan]], lambda o: torch.cat([o[:1] - BOUND, hold(o[1])])),
    "bounds": ("GELU", 1, {"bounds": (-1.5, 1.5)}, 1, lambda o: o - BOUND),
}


@cache
def problem(case):
    name, outputs, settings, _, margins = CASES[case]
    torch.manual_seed(0)
    head, z = random_head(name, 24, 40, outputs), torch.randn(10, 24)
    exact, bounds = copy.deepcopy(head).double(), [settings["bounds"]] * 24 if "bounds" in settings else None
    return (
        head,
        z,
        torch.tensor([least_move(lambda x: margins(exact(x)[0]), row.numpy(), bounds) for row in z.double()]),
    )


@pytest.mark.parametrize("case", CASES)
def test_the_move_is_as_short_as_an_optimizers(backend, case):
    _, _, settings, target, margins = CASES[case]
    device = torch.get_default_device()
    with torch.device("cpu"):
        head, z, least = problem(case)
    head, z, least = copy.deepcopy(head).to(device), z.to(device), least.to(device)
    rows = torch.randperm(affordable(backend, 130, 32)) % len(z)
    result = nearest(head, **settings).search(z[rows], target)
    assert result.success.all()
    assert all((margins(outputs) > 0).all() for outputs in head(result.z))
    ratios = result.distance / least[rows]
    assert ratios.nanmedian() < 1.03
    assert ratios.nan_to_num(1).max() < 1.25


@pytest.mark.parametrize(
    "settings",
    [{}, {"norm": math.inf}, {"radius": 2.5}, {"sphere": True}, {"bounds": (-1, 1)}, {"style_weight": 0.3}],
    ids=str,
)
def test_every_back_end_takes_the_references_steps(backend, settings):
    head, z, target = random_head("GELU", 33, 50, 2), torch.randn(affordable(backend, 100, 32), 33), [[1, 0.4]]
    result = nearest(head, **settings).search(z, target)
    with ef.use_backend("reference"):
        exact = nearest(head.double(), **settings).search(z.double(), target)
    same = (result.steps == exact.steps) & ((result.z - exact.z).norm(dim=1) <= 2e-3 * (exact.z - z).norm(dim=1))
    assert exact.success.any()
    assert same.float().mean() >= 0.95


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_rescaling_the_inputs_rescales_the_answer(backend, scale):
    head, z = random_head("ReLU", 30, 50, 1), torch.randn(affordable(backend, 40), 30)
    want = nearest(head).search(z)
    head[0].weight.data /= scale
    got = nearest(head).search(scale * z)
    torch.testing.assert_close([got.z / scale, *got[1:]], list(want))


@pytest.mark.parametrize("threshold", [0.01, 0.3, 0.8])
def test_other_is_any_class_but_the_present_one(backend, threshold):
    for classes in (2, 6):
        head, z = random_head("GELU", 16, 30, classes), torch.randn(affordable(backend, 60), 16)
        result = nearest(head, threshold=threshold, output="softmax").search(z, "other")
        probability, leader = head(result.z).softmax(1).max(1)
        assert result.success.all()
        assert (leader != head(z).argmax(1)).all()
        assert (probability > threshold).all()
        torch.testing.assert_close(result.confidence, probability)


def test_a_side_loss_bends_the_move(backend):
    head, critic, z = random_head("GELU", 16, 30, 1), nn.Linear(16, 1), torch.randn(affordable(backend, 40, 32), 16)
    free, bent = nearest(head).search(z), nearest(head, discriminator=critic, adversarial_weight=1).search(z)
    assert bent.success.all()
    assert (critic(bent.z) > critic(free.z))[free.steps > 0].float().mean() > 0.9


def test_a_goal_out_of_reach_gives_the_best_point_and_no_success(backend):
    head, z = nn.Sequential(nn.Linear(8, 1), nn.Tanh()), torch.randn(20, 8)
    result = nearest(head).search(z)
    assert not result.success.any()
    assert (result.steps == 30).all()
    assert (head(result.z) > 0.99).all()


MASK = torch.arange(24) < 9


@pytest.mark.parametrize("weights", ["auto", (0.3, 3, 30)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "limits",
    [
        {"radius": 3.1},
        {"radius": 0.7, "norm": "inf", "frozen": MASK},
        {"radius": 4.3, "bounds": (-1.7, torch.linspace(0.9, 3, 24))},
        {"bounds": (None, 2.1), "frozen": MASK},
        {"sphere": True, "radius": 3.7, "frozen": MASK},
    ],
    ids=lambda limits: ", ".join(limits),
)
def test_no_constraint_is_broken(backend, weights, dtype, limits):
    rows, steps = affordable(backend, 100, 32), affordable(backend, 30)
    head, z = random_head("GELU", 24, 50, 1), torch.randn(rows, 24).to(dtype)
    result = ef.FGIM(head, weights=weights, max_steps=steps, **limits).search(z)
    x, start = result.z.double(), z.double()
    lower, upper = limits.get("bounds", (None, math.inf))
    outside = ((x < (lower or -math.inf)) | (x > torch.as_tensor(upper).to(x))).any(1)
    assert torch.equal(x[outside], start[outside])  # no point meets all of such a row's constraints
    assert not result.success[outside].any()
    assert ((x - start).norm(float(limits.get("norm", 2)), dim=1) <= limits.get("radius", math.inf)).all()
    assert (x == start)[:, limits.get("frozen", MASK & False)].all()
    if "sphere" in limits:
        torch.testing.assert_close(x.norm(dim=1), start.norm(dim=1), rtol=4 * torch.finfo(dtype).eps, atol=0)
    assert (result.success & (result.steps > 0)).sum() >= rows // 10
    assert (head(result.z.float())[result.success] > BOUND).all()


@pytest.mark.also_on()
def test_within_a_radius_it_succeeds_as_often_as_pgd(backend):
    head, z, radius = random_head("ReLU", 24, 80, 1), torch.randn(200, 24), 2.4
    x = z.clone()
    for _ in range(10):
        gradient = torch.autograd.grad(head(x.requires_grad_()).sum(), x)[0]
        x = z + (x.detach() + radius / 4 * F.normalize(gradient) - z).renorm(2, 0, radius)
    by_pgd = (head(x) > BOUND).sum()
    assert 20 < by_pgd < 180
    assert nearest(head, radius=radius).search(z).success.sum() >= by_pgd
