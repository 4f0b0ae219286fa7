"""Tolerances, and gradients under a random upstream."""

import torch

TOLERANCE = {
    torch.float32: {"rtol": 2e-5, "atol": 2e-5},
    torch.float16: {"rtol": 5e-3, "atol": 1e-2},
    torch.bfloat16: {"rtol": 4e-2, "atol": 8e-2},
}


def value_and_grads(function, *inputs, dtype=None):
    leaves = [tensor.detach().to(dtype or tensor.dtype).requires_grad_() for tensor in inputs]
    value = function(*leaves)
    upstream = torch.randn(value.shape, generator=torch.Generator().manual_seed(1), device="cpu").bfloat16().to(value)
    return value, *torch.autograd.grad(value, leaves, upstream)


def assert_matches(function, reference, *inputs):
    """Compares the value and every gradient with the reference's in float64."""
    got, want = value_and_grads(function, *inputs), value_and_grads(reference, *inputs, dtype=torch.float64)
    assert got[0].dtype == inputs[0].dtype
    torch.testing.assert_close(got, want, check_dtype=False, **TOLERANCE[inputs[0].dtype])


def second_derivatives(function, *inputs):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    first = torch.autograd.grad(function(*leaves).square().sum(), leaves, create_graph=True)
    return torch.autograd.grad(sum(grad.square().sum() for grad in first), leaves)
