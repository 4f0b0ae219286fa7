"""FGIM among other people's networks and training code."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from fgim_oracle import Definition, assert_follows, assert_searches_by_definition, network
from torch import nn
from torch.nn import functional as F

import emb2emb_fast as ef


class Users(nn.Module):
    """A classifier as people write one, with noise and dropout while it trains."""

    def __init__(self, finish=lambda logits: logits):
        super().__init__()
        self.first, self.last, self.finish, self.leaky = nn.Linear(10, 30), nn.Linear(30, 1), finish, False

    def forward(self, x):
        if self.training:
            x = x + torch.randn_like(x)
        hidden = F.leaky_relu(self.first(x), 0.3) if self.leaky else torch.relu(self.first(x))
        return self.finish(self.last(F.dropout(hidden, 0.5, self.training)))


@pytest.fixture
def z():
    return torch.randn(6, 10)


@pytest.mark.parametrize(
    ("finish", "expected"),
    [
        (lambda logits: logits, "cpu"),
        (lambda logits: logits.squeeze(-1), "cpu"),
        (lambda logits: logits.sigmoid().view(-1), "cpu"),
        (lambda logits: torch.sigmoid(logits[:, 0]), "cpu"),
        (lambda logits: torch.sigmoid(logits * 1).squeeze(), "cpu"),
        (lambda logits: torch.sigmoid(logits.clamp(-1e9, 1e9)).squeeze(), "reference"),
    ],
)
def test_a_users_module_runs_as_in_eval_mode_and_is_left_as_it_was(z, finish, expected):
    classifier = Users(finish)
    fgim = ef.FGIM(classifier, threshold=0.999)
    assert fgim.backend_for(z) == expected
    plain = nn.Sequential(classifier.first, nn.ReLU(), classifier.last)
    assert_follows(fgim.search(z), Definition(plain, z, 1, threshold=0.999))
    assert all(module.training for module in classifier.modules())
    assert all(parameter.grad is None for parameter in classifier.parameters())


def test_a_function_and_an_extra_loss(z):
    classifier = network(10, 20, 1)
    assert_follows(ef.FGIM(lambda x: classifier(x)[:, 0]).search(z), Definition(classifier, z, 1))
    assert_searches_by_definition(classifier, z, 1, extra_loss=lambda x, source: 1e-3 * (x - source).square().sum(1))


def test_changes_to_the_network_are_noticed(z):
    classifier = Users()
    fgim = ef.FGIM(classifier)
    classifier.leaky, classifier.last = True, nn.Linear(30, 1)
    assert_follows(fgim.search(z), Definition(classifier, z, 1))
    hook = classifier.first.register_forward_hook(lambda module, inputs, output: -output)
    assert_follows(fgim.search(z), Definition(classifier, z, 1))
    hook.remove()
    assert fgim.backend_for(z) == "cpu"


def test_the_networks_are_borrowed():
    parent = nn.ModuleDict({"fgim": ef.FGIM(network(4, 4, 1).eval(), discriminator=network(4, 1))}).train()
    assert not parent["fgim"].classifier.training
    parent["fgim"].classifier = replacement = network(4, 1)
    assert parent["fgim"].classifier is replacement
    assert (list(parent.parameters()), parent.state_dict()) == ([], {})


def test_the_gradient_passes_straight_to_z_alone(backend, z):
    classifier, source, upstream = network(10, 20, 1), torch.randn(6, 10, requires_grad=True), torch.randn(6, 10)
    moved = ef.FGIM(classifier, style_weight=0.5)(z.requires_grad_(), 1, source)
    moved.mul_(2).backward(upstream)
    assert torch.equal(z.grad, 2 * upstream)
    assert (source.grad, classifier[0].weight.grad) == (None, None)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_works_in_any_grad_mode(backend, z, context):
    classifier = network(10, 20, 1)
    with context():
        result = ef.FGIM(classifier, style_weight=0.9).search(z * 1, torch.ones(6))
    assert_follows(result, Definition(classifier, z, 1, style_weight=0.9))


def test_the_result_is_a_new_tensor_even_when_nothing_moves(backend, z):
    result = ef.FGIM(network(10, 1)).search(z, torch.nan)
    assert torch.equal(result.z, z)
    assert result.z.data_ptr() != z.data_ptr()
    assert result.success.all()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_copy_has_its_own_networks(z, duplicate):
    fgim = ef.FGIM(network(10, 20, 1))
    before, twin = fgim(z), duplicate(fgim)
    fgim.classifier[0].weight.data.zero_()
    assert torch.equal(twin(z), before)


def test_threads_share_one_searcher():
    fgim, batches = ef.FGIM(network(10, 20, 1)), torch.randn(16, 50, 10)
    with ThreadPoolExecutor(4) as pool:
        assert torch.equal(torch.stack(list(pool.map(fgim, batches))), torch.stack([fgim(z) for z in batches]))


def test_numpy_in_and_out(z):
    fgim = ef.FGIM(network(10, 20, 1))
    moved = fgim(z.numpy()[::-1], np.ones(6))
    assert isinstance(moved, np.ndarray)
    np.testing.assert_allclose(moved[::-1], fgim(z))


@pytest.mark.parametrize(
    "settings",
    [{"weights": ()}, {"weights": (1, -1)}, {"threshold": 1}, {"max_steps": 0}, {"max_steps": 10**9}, {"decay": 0},
     {"style_weight": 2}, {"adversarial_weight": 0.1}, {"tolerance": 0}, {"extra_loss": 3}],
)  # fmt: skip
def test_bad_settings_are_named(settings):
    with pytest.raises(ef.InputError, match=next(iter(settings))):
        ef.FGIM(network(4, 1), **settings)


@pytest.mark.parametrize(
    ("aspects", "arguments", "message"),
    [
        (1, (torch.ones(10),), r"z must have shape \[rows, size\], got \[10\]"),
        (1, (torch.ones(2, 9),), r"\[2, 9\]"),
        (1, (torch.ones(2, 10).long(),), "floating-point"),
        (1, (torch.ones(2, 10), torch.ones(3)), r"target must be a number or have shape \[2\]"),
        (1, (torch.ones(2, 10), -1), r"0\.\.1"),
        (1, (torch.ones(2, 10), "positive"), "target must be a number"),
        (1, (torch.ones(2, 10), 1, torch.ones(3, 10)), r"source must have shape \[2, 10\]"),
        (3, (torch.ones(2, 10), 1), r"target must have shape \[1, 3\] or \[2, 3\]"),
    ],
)
def test_bad_arguments_are_named(backend, aspects, arguments, message):
    with pytest.raises(ef.InputError, match=message):
        ef.FGIM(network(10, 5, aspects))(*arguments)
