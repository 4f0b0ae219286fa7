"""The compiled module refuses any call that is not exactly what a kernel takes."""

import pytest
import torch

from emb2emb_fast.ops import native


def backward_arguments():
    return {
        "rows": 2,
        "dim": 3,
        "a": torch.randn(2, 3),
        "b": torch.randn(2, 3),
        "sums": torch.ones(2, 3),
        "upstream": torch.ones(2),
        "grad_a": torch.full((2, 3), torch.nan),
        "grad_b": None,
    }


def test_the_right_arguments_are_taken():
    arguments = backward_arguments()
    native.call("cosine_loss_backward", **arguments)
    assert arguments["grad_a"].isfinite().all()


@pytest.mark.parametrize("name", backward_arguments())
def test_a_missing_argument_raises_even_if_it_may_be_none(name):
    arguments = backward_arguments()
    del arguments[name]
    with pytest.raises(TypeError, match=f"'{name}' is missing"):
        native.call("cosine_loss_backward", **arguments)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("grad_c", None, "is unknown"),
        ("a", None, "must be a tensor"),
        ("a", torch.ones(2, 3).numpy(), "must be a tensor"),
        ("a", torch.ones(2, 3, dtype=torch.int32), "must be float32"),
        ("a", torch.ones(3, 2).t(), "must be contiguous"),
        ("a", torch.ones(2, 3, device="meta"), "must be on cpu"),
        ("rows", 2.0, "must be an int"),
        ("rows", True, "must be an int"),
    ],
)
def test_an_extra_or_mistyped_argument_raises(name, value, message):
    with pytest.raises(TypeError, match=f"'{name}' {message}"):
        native.call("cosine_loss_backward", **backward_arguments() | {name: value})
