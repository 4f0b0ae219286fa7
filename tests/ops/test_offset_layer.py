import pytest
import torch
from numerics import TOLERANCE, assert_matches, second_derivatives

import emb2emb_fast as ef
from emb2emb_fast.ops.offset_layer import offset_layer
from emb2emb_fast.ops.reference.offset_layer import offset_layer as reference

pytestmark = pytest.mark.also_on("triton")


def parameters(dim):
    return [torch.randn(shape) / dim**0.5 for shape in ((dim, dim), (dim,)) * 2]


@pytest.mark.parametrize("shape", [(0, 4), (1, 1), (7,), (3, 17), (2, 3, 32), (5, 257), (70, 130), (70, 520)])
def test_matches_reference(backend, shape):
    assert_matches(offset_layer, reference, torch.randn(shape), *parameters(shape[-1]))


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_strided_inputs_in_each_dtype(backend, dtype):
    weight_in, *others = (tensor.to(dtype) for tensor in parameters(21))
    assert_matches(offset_layer, reference, torch.randn(42, 5).to(dtype).t()[:, ::2], weight_in.t(), *others)


@pytest.mark.also_on()
@pytest.mark.parametrize("rows", [16, 64, 77, 300])
@pytest.mark.parametrize("amd", [False, True])
def test_with_either_matrix_product(backend, monkeypatch, rows, amd):
    monkeypatch.setattr("emb2emb_fast._C.is_amd", amd)
    assert_matches(offset_layer, reference, torch.randn(rows, 264) / 4, *parameters(264))


def by_definition(y, weight_in, bias_in, weight_out, bias_out):
    """Written apart from the reference, which is one of the back ends under test."""
    hidden = y @ weight_in.t() + bias_in
    selu = 1.0507009873554805 * (hidden.clamp(min=0) + 1.6732632423543772 * hidden.clamp(max=0).expm1())
    return y + selu @ weight_out.t() + bias_out


def test_saturated_and_bad_inputs(backend):
    y, weights = torch.randn(3, 20) * 1e3, parameters(20)
    y[1, 0] = torch.nan
    torch.testing.assert_close(
        offset_layer(y, *weights), by_definition(y, *weights), equal_nan=True, rtol=1e-4, atol=1e-2
    )


def test_second_derivatives(backend):
    inputs = torch.randn(4, 9), *parameters(9)
    torch.testing.assert_close(
        *(second_derivatives(f, *inputs) for f in (offset_layer, by_definition)), rtol=1e-4, atol=1e-3
    )


def test_backward_can_run_twice(backend):
    y = torch.randn(4, 9, requires_grad=True)
    total = offset_layer(y, *parameters(9)).square().sum()
    torch.testing.assert_close(*(torch.autograd.grad(total, y, retain_graph=True) for _ in range(2)), rtol=0, atol=0)


def test_a_weight_of_the_wrong_size_is_refused():
    weight_in, bias_in, weight_out, bias_out = parameters(8)
    with pytest.raises(ef.InputError, match=r"bias_in must have shape \[8\], got \[5\]"):
        offset_layer(torch.randn(2, 8), weight_in, bias_in[:5], weight_out, bias_out)
