import copy

import pytest
import torch
from numerics import value_and_grads
from torch.nn import functional as F

import emb2emb_fast as ef
from emb2emb_fast.ops import backends
from emb2emb_fast.ops.int8_linear import Int8Linear, int8_pays
from emb2emb_fast.ops.reference import int8_linear as reference

# Rows, inputs and outputs, on both sides of a tile, a block, a panel, a chunk of depth and a band of rows.
SHAPES = [(1, 1, 1), (4, 31, 15), (5, 32, 16), (6, 33, 17), (13, 1100, 41), (9, 64, 1030), (401, 70, 19)]


def row_errors(got, want):
    return (got.double() - want).norm(dim=-1) / want.double().norm(dim=-1)


def rounded(weight):
    columns, depth = weight.shape
    return reference.unpack(*reference.pack(weight))[:depth, :columns].T


def by_reference(x, weight, bias=None):
    return reference.int8_linear(x, *reference.pack(weight), bias, len(weight))


@pytest.mark.parametrize(("rows", "depth", "columns"), SHAPES)
def test_value_and_gradient_match_the_reference(backend, rows, depth, columns):
    weight, bias = torch.randn(columns, depth), torch.randn(columns)
    x, upstream = torch.randn(rows, depth, requires_grad=True), torch.randn(rows, columns)
    value = Int8Linear(weight, bias)(x)
    (gradient,) = torch.autograd.grad(value, x, upstream)
    wanted = by_reference(x.detach(), weight, bias), by_reference(upstream, rounded(weight).T)
    for got, want in zip((value.detach(), gradient), wanted, strict=True):
        # At a near tie a number may round the other way, which moves its own row or column a little.
        differences = (got - want).abs() / want.square().mean().sqrt()
        assert differences.median() < 1e-5
        assert differences.max() < 1e-2


@pytest.mark.parametrize("scale", [1e-25, 1.0, 1e25])
def test_close_to_float32_with_outliers_at_any_scale(backend, scale):
    weight = torch.randn(80, 200) * torch.logspace(-1, 1, 80)[:, None]
    x = torch.randn(7, 200) * torch.logspace(-3, 3, 7)[:, None] * scale
    x[:, 3] *= 100
    got, want = value_and_grads(Int8Linear(weight), x), value_and_grads(lambda x: F.linear(x, weight), x)
    assert row_errors(got[0], want[0]).max() < 0.03
    assert row_errors(got[1], want[1]).max() < 0.03


def test_no_sum_saturates_when_inputs_line_up_with_weights(backend):
    """Every set of one or two places in a block, and every run from its start, under both signs."""
    places = torch.eye(32)
    patterns = torch.cat([(places[:, None] + places).flatten(0, 1), torch.ones(32, 32).tril()])
    patterns = torch.cat([patterns[::3], -patterns[1::3], torch.randn(50, 32).sign()])
    torch.testing.assert_close(Int8Linear(patterns)(patterns), patterns @ patterns.T, rtol=0.03, atol=0.03)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize("place", [0, 20, 69])
def test_a_bad_number_spoils_only_its_own_row_or_output(backend, bad, place):
    weight, x = torch.randn(20, 70), torch.randn(7, 70)
    want = Int8Linear(weight)(x)
    x[2, place] = weight[5, place] = bad
    want[2] = want[:, 5] = torch.nan
    torch.testing.assert_close(Int8Linear(weight)(x), want, equal_nan=True)


def test_a_row_gives_the_same_result_in_any_batch(backend):
    layer, x = Int8Linear(torch.randn(40, 1100), torch.randn(40)), torch.randn(12, 1100)
    x[1] *= 1e6
    alone = torch.stack([layer(row) for row in x])
    if backend == "reference":
        assert row_errors(layer(x), alone).max() < 1e-5
    else:
        assert torch.equal(layer(x), alone)


def test_zeros_and_empty_batches(backend):
    bias = torch.randn(5)
    assert torch.equal(Int8Linear(torch.randn(5, 9), bias)(torch.zeros(9)), bias)
    assert torch.equal(Int8Linear(torch.zeros(5, 9), bias)(torch.randn(9)), bias)
    value, gradient = value_and_grads(Int8Linear(torch.randn(5, 9)), torch.empty(2, 0, 9))
    assert (value.shape, gradient.shape) == ((2, 0, 5), (2, 0, 9))


def test_strided_and_half_precision_tensors(backend):
    weight, x = torch.randn(40, 18).bfloat16().T, torch.randn(3, 80, 2).bfloat16().transpose(1, 2)[..., ::2]
    want = Int8Linear(weight.float().contiguous())(x.float().contiguous())
    with torch.autocast("cpu"):
        assert torch.equal(Int8Linear(weight)(x), want)
    assert torch.equal(Int8Linear(weight)(x.float().requires_grad_()).relu_(), want.relu())


def test_it_keeps_its_own_bytes_and_no_state(backend):
    linear, x = torch.nn.Linear(40, 20), torch.randn(3, 40)
    layer = Int8Linear(linear.weight, linear.bias)
    want = value_and_grads(layer, x)
    linear.reset_parameters()
    torch.testing.assert_close(value_and_grads(copy.deepcopy(layer), x), want, rtol=0, atol=0)
    assert not layer.state_dict()
    assert not list(layer.children())
    assert (layer.in_features, layer.out_features) == (40, 20)


def test_it_pays_only_with_wide_kernels(backend):
    assert int8_pays() == (backend != "reference" and backends.kernels().name != "baseline")


def test_errors():
    with pytest.raises(ef.InputError, match=r"bias must have shape \[3\]"):
        Int8Linear(torch.ones(3, 4), torch.ones(4))
    with pytest.raises(ef.InputError, match="must not be empty"):
        Int8Linear(torch.ones(3, 0))
    with pytest.raises(ef.InputError, match=r"\[\.\.\., 4\] on the CPU, got \[2, 5\]"):
        Int8Linear(torch.ones(3, 4))(torch.ones(2, 5))
