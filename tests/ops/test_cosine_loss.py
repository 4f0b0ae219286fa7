from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numerics import TOLERANCE, assert_matches, second_derivatives

import emb2emb_fast as ef
from emb2emb_fast.ops.reference.cosine_loss import cosine_loss as reference

pytestmark = pytest.mark.also_on("triton")

per_row = partial(ef.cosine_loss, reduction="none")


@pytest.mark.parametrize("shape", [(0, 8), (5,), (1, 2), (3, 15), (3, 16), (3, 17), (2, 3, 33), (129, 512), (9, 2100)])
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_matches_reference(backend, shape, dtype):
    assert_matches(per_row, reference, *torch.randn(2, *shape).to(dtype))


@given(rows=st.integers(1, 9), dim=st.integers(2, 70), step=st.integers(1, 3), transposed=st.booleans())
def test_strided_inputs(backend, rows, dim, step, transposed):
    a = torch.randn(dim * step, rows).t() if transposed else torch.randn(rows, dim * step)
    assert_matches(per_row, reference, a[:, ::step], torch.randn(dim).expand(rows, dim))


@pytest.mark.parametrize("scale", [0.0, 1e-10, 1e15])
def test_tiny_and_huge_rows(backend, scale):
    a, b = torch.randn(2, 4, 19)
    assert_matches(lambda a, b: per_row(a * scale, b), lambda a, b: reference(a * scale, b), a, b)


def test_a_bad_row_harms_no_other(backend):
    a, b = torch.randn(2, 3, 20)
    a[1, 4] = torch.nan
    torch.testing.assert_close(per_row(a, b), reference(a, b), equal_nan=True)


def test_reductions_and_one_sided_gradient(backend):
    a, b = torch.randn(6, 9), torch.randn(6, 9, requires_grad=True)
    torch.testing.assert_close(ef.CosineLoss("sum")(a, b), reference(a, b).sum())
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, b) for loss in (ef.cosine_loss(a, b), reference(a, b).mean()))
    )


def test_second_derivatives_when_one_input_depends_on_the_other(backend):
    a = torch.randn(4, 11)
    got, want = (second_derivatives(lambda a, f=f: f(a, a.sin() + 1), a) for f in (per_row, reference))
    torch.testing.assert_close(got, want)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.ones(2, 3), torch.ones(2, 4)), r"same shape.*\[2, 3\] and \[2, 4\]"),
        ((torch.ones(2, 3).long(), torch.ones(2, 3)), "floating-point tensor, got torch.int64"),
        ((torch.ones(2, 3), torch.ones(2, 3), "max"), "reduction"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(ef.InputError, match=message):
        ef.cosine_loss(*arguments)


@pytest.mark.also_on()
def test_numbers_whose_squares_overflow(backend):
    if backend == "reference":
        pytest.skip("only the CPU kernels sum in float64; the others give what torch gives")
    a = torch.full((1, 512), 1e18, requires_grad=True)
    loss = ef.cosine_loss(a, a.detach())
    assert loss.abs() < 1e-6
    assert torch.autograd.grad(loss, a)[0].abs().max() < 1e-20
