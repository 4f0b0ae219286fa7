import contextlib
from functools import partial

import pytest
import torch
from fgim_oracle import Definition

import emb2emb_fast as ef
from emb2emb_fast import compat
from emb2emb_fast.compat import fgim
from emb2emb_fast.compat.classifier import BinaryClassifier
from emb2emb_fast.compat.fgim import fast_gradient_iterative_modification as search


@pytest.fixture
def classifier():
    network = BinaryClassifier(10, 20, dropout=0.5, gaussian_noise_std=0.5)
    network.classifier[4].weight.data.copy_(torch.tensor([-0.4, 0.3] * 10))  # either label is within reach
    return network


def callbacks(classifier, t=0.1):
    criterion = partial(fgim.binary_classification_criterion, t=t, binary_classifier=classifier, target=0)
    return fgim.make_binary_classification_loss(0, classifier), criterion


@pytest.mark.parametrize("context", [contextlib.nullcontext, torch.inference_mode])
@pytest.mark.parametrize(("rows", "weights"), [(1, [9]), (7, [0.1, 3, 9])])
def test_fused_and_wrapped_callbacks_both_follow_the_definition(classifier, context, rows, weights):
    (loss, criterion), z, shapes = callbacks(classifier), torch.randn(rows, 10), set()
    definition = Definition(classifier, z, 0, weights=[0.98 * w for w in weights], decay=0.98)
    wanted = torch.stack([definition.answer(row)[0] for row in range(rows)]).float()

    def wrapped(x):
        shapes.add((*x.shape, x.is_contiguous()))
        return loss(x)

    with context():
        torch.testing.assert_close(search(z.clone(), wrapped, criterion, weights, 0.98), wanted, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(search(z.clone(), loss, criterion, weights, 0.98), wanted, atol=1e-4, rtol=1e-4)
    assert shapes == {(len(weights), rows, 10, True)}


def test_our_own_callbacks_reach_the_kernel(classifier):
    with ef.use_backend("cpu"), pytest.raises(ef.BackendError, match="float64"):
        search(torch.randn(2, 10).double(), *callbacks(classifier))


def test_half_precision(classifier):
    loss, criterion = callbacks(classifier)
    moved, success = search(torch.randn(5, 10).half(), lambda x: loss(x), criterion, [9], return_success=True)
    assert (moved.dtype, success.all()) == (torch.float16, True)


def test_failures_are_flagged(classifier):
    with pytest.warns(UserWarning, match="short of the criterion"):
        search(torch.randn(3, 10), *callbacks(classifier), [1e-6])
    assert not search(torch.randn(3, 10), *callbacks(classifier), [1e-6], return_success=True)[1].any()


@pytest.mark.parametrize(("published", "steps", "updates"), [(False, 3, 3), (True, 3, 2), (False, 0, 0), (True, 0, 0)])
def test_the_number_of_updates_and_their_decay(published, steps, updates):
    with compat.authors_arithmetic(published):
        moved = search(torch.zeros(2, 3), lambda x: -x, fgim.not_matched, [8, 100], 0.5, steps)
    assert moved.unique().tolist() == [sum([4, 2, 1][:updates])]


def test_the_authors_arithmetic_takes_a_mean_and_two_sigmoids(classifier):
    z = torch.randn(4, 10, requires_grad=True)
    slope = torch.autograd.grad(torch.nn.functional.softplus(classifier.eval()(z).sigmoid()).sum(), z)[0]
    with compat.authors_arithmetic():
        moved = search(z, callbacks(classifier)[0], fgim.not_matched, [5, 6, 7], max_steps=2)
    torch.testing.assert_close(moved, z - 5 * slope / (3 * 4))


def test_the_authors_rule_stops_at_any_success():
    problem = torch.zeros(1, 1), lambda x: -x, lambda x: x[..., 0] >= 3, [1, 10]
    with compat.authors_arithmetic():
        assert search(*problem).item() == 10
    assert search(*problem).item() == 3
