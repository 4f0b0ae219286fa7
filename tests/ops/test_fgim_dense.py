"""The ladder on smooth heads, on every kind of output, and under constraints."""

import math
from functools import cache

import pytest
import torch
from emulation import affordable
from fgim_oracle import Definition, assert_follows, assert_searches_by_definition, network
from heads import HEADS, random_head
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import emb2emb_fast as ef
from emb2emb_fast.ops.gram import gram_matrix

pytestmark = [pytest.mark.also_on("tiles", "torch"), pytest.mark.usefixtures("poisoned_results")]

LADDER = {"weights": (0.3, 2), "max_steps": 6, "decay": 0.95}


@cache
def problem(name, output, device):
    torch.manual_seed(0)
    head, z = random_head(name, 37, 70, 1 if output == "logits" else 3), torch.randn(12, 37)
    targets = {"logits": torch.randint(2, (12,)), "softmax": torch.randint(3, (12,)), "value": 2 * torch.randn(12, 3)}
    targets["value"][:, 1] = torch.nan
    settings = LADDER | {"output": output}
    return head, z, targets[output], settings, Definition(head, z, targets[output], **settings)


@pytest.mark.parametrize(
    ("name", "output"),
    [(name, "logits") for name in HEADS] + [(name, o) for name in ("ReLU", "Tanh") for o in ("softmax", "value")],
)
def test_follows_the_definition(backend, gram, name, output):
    head, z, target, settings, definition = problem(name, output, torch.get_default_device())
    rows = torch.randperm(affordable(backend, 230, 16)) % len(z)  # more than two pools
    result = ef.FGIM(head, **settings).search(z[rows], target[rows])
    assert_follows(result, definition, rows)
    assert (result.steps > 0).any()
    torch.testing.assert_close(result.distance, (result.z - z[rows]).norm(dim=1), atol=1e-4, rtol=1e-4)


@pytest.mark.also_on("torch")
@given(
    name=st.sampled_from(["ReLU", "LayerNorm", "residual", "cosine"]),
    dim=st.integers(2, 140),
    units=st.integers(3, 270),
    rows=st.integers(4, 9),
)
def test_any_shape(backend, gram, name, dim, units, rows):
    torch.manual_seed(dim + units)
    z = torch.randn(dim, rows).t()
    assert_searches_by_definition(random_head(name, dim, units, 2), z, [[1, 0]], weights=(0.05,), max_steps=2)


@pytest.mark.parametrize(
    ("name", "dim", "units", "outputs", "rows"),
    [
        ("GELU", 31, 127, 4, 31),
        ("LayerNorm", 32, 129, 5, 32),
        ("residual input", 129, 33, 1, 33),
        ("cosine", 128, 1, 129, 64),
        ("ReLU", 257, 128, 128, 65),
    ],
)
@pytest.mark.also_on("tiles")
def test_the_edges_of_a_gpus_tiles(backend, name, dim, units, outputs, rows):
    head, z, target = random_head(name, dim, units, outputs), torch.randn(rows, dim), torch.arange(rows) * 64 % outputs
    output = "softmax" if outputs > 1 else "logits"
    assert_searches_by_definition(head, z, target, weights=(0.05,), max_steps=2, output=output)


@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.also_on("tiles", "torch", "graph")
def test_rows_that_end_at_different_weights_and_steps(backend, rows):
    """On a GPU, few rows try their weights side by side, and many wait for a slot, or are dropped from the batch."""
    head, z, settings = random_head("Tanh", 9, 12, 1), torch.randn(20, 9), {"weights": (1.5, 4, 2), "max_steps": 2}
    settings["threshold"] = 0.85
    rows = torch.randperm(affordable(backend, rows, 80)) % len(z)
    result = ef.FGIM(head, **settings).search(z[rows])
    assert_follows(result, Definition(head, z, 1, **settings), rows)
    assert len(set(zip(result.success.tolist(), result.steps.tolist(), result.weight_index.tolist(), strict=True))) > 3


def test_a_value_that_several_layers_read(backend):
    class Branching(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.unused, self.last = nn.Linear(6, 6), nn.Linear(6, 6), nn.Linear(6, 1)

        def forward(self, x):
            y = self.first(x.tanh())
            self.unused(y)
            gate = y.sigmoid().tanh()
            return self.last(y + x + (gate + gate))

    fgim = ef.FGIM(head := Branching(), **LADDER)
    z = torch.randn(8, 6)
    assert_follows(fgim.search(z), Definition(head, z, 1, **LADDER))
    assert (fgim.backend_for(z) == "reference") == (backend == "reference")


def test_the_full_loss_on_smooth_networks(backend):
    critic, (z, source) = random_head("SiLU", 20, 33, 2), torch.randn(2, 9, 20)
    loss = {"style_weight": 0.6, "adversarial_weight": 0.3, "discriminator": critic}
    assert_searches_by_definition(random_head("GELU", 20, 40, 1), z, 1, source, **loss, **LADDER)


@pytest.mark.parametrize("name", ["GELU", "GELU by tanh", "Tanh", "SiLU", "SELU", "ELU"])
@pytest.mark.parametrize("scale", [1e-4, 1, 30, 1e6])
def test_each_activation_has_float32_accuracy_at_any_scale(backend, name, scale):
    """With one unit, one step shows its value and its slope."""
    head = nn.Sequential(nn.Linear(1, 1, bias=False), HEADS[name](1, 1, 1)[1])
    nn.init.ones_(head[0].weight)
    z = scale * torch.linspace(-1, 1, affordable(backend, 200, 32))[:, None]
    moved = ef.FGIM(head, weights=(1,), max_steps=1, output="value", tolerance=1e-30)(z, 0)
    exact = z.double().requires_grad_()
    (head[1](exact).square() / 2).sum().backward()
    torch.testing.assert_close(moved.double(), exact - exact.grad, atol=2e-6 * scale, rtol=0)


def into_ball(x, z):
    return z + (x - z) * min(1, 1.5 / max((x - z).norm(), 1e-30))


FROZEN = torch.arange(20) % 3 == 0
PROJECTIONS = {
    "L2": ({"radius": 1.5}, into_ball),
    "L-infinity": ({"radius": 0.3, "norm": math.inf}, lambda x, z: x.clamp(z - 0.3, z + 0.3)),
    "bounds": ({"bounds": (-1, 1.2)}, lambda x, z: x.clamp(-1, 1.2)),
    "frozen": ({"frozen": FROZEN}, lambda x, z: z.where(FROZEN.to(x.device), x)),
    "frozen, L2": ({"frozen": FROZEN, "radius": 1.5}, lambda x, z: into_ball(z.where(FROZEN.to(x.device), x), z)),
    "sphere": ({"sphere": True}, lambda x, z: x * z.norm() / x.norm()),
}


@pytest.mark.parametrize("name", PROJECTIONS)
@pytest.mark.also_on("tiles", "torch", "graph")
def test_each_step_is_projected(backend, name):
    constraints, project = PROJECTIONS[name]
    head, z = random_head("GELU", 20, 40, 1), torch.randn(8, 20)
    result = ef.FGIM(head, **LADDER, **constraints).search(z)
    assert_follows(result, Definition(head, z, 1, project=project, **LADDER))


@pytest.mark.parametrize("weights", [(1, 10), "auto"])
def test_bad_rows_come_back_and_harm_no_other(backend, gram, weights):
    fgim = ef.FGIM(random_head("LayerNorm", 12, 30, 1), weights=weights)
    z = torch.randn(affordable(backend, 120, 16), 12)
    clean, good = fgim.search(z), torch.arange(len(z)) % 7 > 1
    z[::7, 3], z[1::7, 11] = torch.nan, -torch.inf
    result = fgim.search(z)
    torch.testing.assert_close(result.z[~good], z[~good], equal_nan=True)
    assert not result.success[~good].any()
    assert result.confidence[~good].isnan().all()
    assert torch.equal(result.success[good], clean.success[good])
    assert (result.z - clean.z)[good].abs().amax(1).median() < 1e-4
    assert fgim.search(z[:0]).z.shape == (0, 12)


def test_the_gram_matrix_is_made_only_where_it_pays(monkeypatch):
    made = []
    monkeypatch.setattr("emb2emb_fast.ops.fgim_relu.gram_matrix", lambda weight: made.append(1) or gram_matrix(weight))

    def matrices_made(classifier, rows, weights, changing):
        fgim, z = ef.FGIM(classifier, weights=weights), torch.randn(rows, classifier[0].in_features)
        for call in range(5):
            if call == 2:  # by now the number of steps is known
                made.clear()
            classifier[0].weight.data += 1e-6 * changing
            fgim(z)
        return len(made)

    assert matrices_made(network(256, 256, 1), 8, (1000,), changing=True) == 0
    assert matrices_made(network(256, 256, 1), 64, (0.01,), changing=True) == 3
    assert matrices_made(network(256, 256, 1), 64, (0.01,), changing=False) == 0
