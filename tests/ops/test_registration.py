"""The operations as torch sees them."""

import warnings

import pytest
import torch
from fgim_oracle import network

import emb2emb_fast as ef
from emb2emb_fast.ops import beam_search, cosine_loss, greedy_decode, int8_linear, lstm_read, offset_layer  # noqa: F401
from emb2emb_fast.ops.backends import FallbackWarning
from emb2emb_fast.ops.reference.int8_linear import pack

SEARCH = ef.FGIM(network(4, 7, 1), weights=(1,), style_weight=0.5)


def samples():
    def floats(*shape):
        return torch.randn(shape, requires_grad=True)

    lstm, ids = [floats(12, 3), floats(12, 2), floats(12), floats(12), floats(6, 2)], torch.tensor([[1, 2], [3, 0]])
    decoder, state, lengths = (
        [*lstm, None, floats(6, 3), floats(6)],
        [floats(2, 3), floats(2, 3), None, None],
        torch.tensor([2, 1]),
    )
    layer, target = (floats(3, 5), floats(5, 5), floats(5), floats(5, 5), floats(5)), torch.ones(2, 1).double()
    pair, upstream = torch.randn(2, 3, 5).unbind(), torch.randn(3)
    return {
        "cosine_loss": (floats(3, 5), floats(3, 5)),
        "cosine_loss_backward": (upstream, torch.rand(3, 3), [True, False], *pair),
        "offset_layer": layer,
        "offset_layer_backward": (*pair, [False, True, True, True, True], *(tensor.detach() for tensor in layer)),
        "fgim": (SEARCH._key, floats(2, 4), "", None, target, floats(2, 4), "", [], [floats(7, 4)]),
        "greedy_decode": ("cpu", False, decoder, state, 1, 2, 4),
        "beam_search": ("cpu", decoder, state, [ids, lengths, lengths, torch.arange(3, 6)], 1, 3, 2, 2, -50.0),
        "int8_linear": (floats(2, 3, 5), *pack(torch.randn(4, 5)), floats(4), 4),
        "lstm_pool": ("cpu", lstm, ids, lengths, True),
        "lstm_score": ("cpu", lstm, ids, lengths, floats(12), floats(2, 3), ids),
    }


def assert_passes_opcheck(name, arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error", FallbackWarning)
        results = torch.library.opcheck(getattr(torch.ops.emb2emb_fast, name).default, arguments)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", samples())
def test_opcheck(name):
    assert_passes_opcheck(name, samples()[name])


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cosine_loss", "cosine_loss_backward", "offset_layer", "offset_layer_backward"])
def test_opcheck_on_triton(triton_backend, name):
    with triton_backend:
        arguments = samples()[name]
    assert_passes_opcheck(name.replace("loss", "loss_triton").replace("layer", "layer_triton"), arguments)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("greedy_decode", "triton"),
        *((name, "torch") for name in ("beam_search", "lstm_pool", "lstm_score")),
    ],
)
def test_opcheck_on_a_gpu(request, name, kernel):
    with request.getfixturevalue(f"{kernel}_backend"):
        arguments = samples()[name]
    assert_passes_opcheck(name, (kernel, *arguments[1:]))


def test_a_training_step_compiles_whole():
    mapping, classifier = ef.OffsetNet(16, 2), network(16, 24, 1)
    search = ef.FGIM(classifier, style_weight=0.5, discriminator=network(16, 8, 1), adversarial_weight=0.01)

    def step(z):
        return ef.cosine_loss(search(mapping(z), target=1, source=z), z)

    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    for rows in (5, 9, 12):
        z = torch.randn(rows, 16)
        got, want = ((loss := f(z), *torch.autograd.grad(loss, list(mapping.parameters()))) for f in (compiled, step))
        torch.testing.assert_close(got, want)
        classifier[0].weight.data.mul_(1.5)


def test_torch_func_transforms_take_the_reference():
    a, b = torch.randn(2, 3, 7)
    want = torch.autograd.grad(ef.cosine_loss(a.requires_grad_(), b, "sum"), a)[0]
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(ef.cosine_loss))(a.detach(), b), want)
