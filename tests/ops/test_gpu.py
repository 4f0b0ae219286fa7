"""What is particular to the GPU back ends. The other files here check their arithmetic."""

import copy
from collections import Counter
from functools import partial

import pytest
import torch
import toy
from fgim_oracle import assert_searches_by_definition, network
from heads import random_head

import emb2emb_fast as ef
from emb2emb_fast.autoencoders.kinds import new_autoencoder
from emb2emb_fast.autoencoders.lstm import LSTMConfig
from emb2emb_fast.autoencoders.recurrent import RecurrentConfig
from emb2emb_fast.autoencoders.transformer import TransformerConfig
from emb2emb_fast.ops import backends, graphs
from emb2emb_fast.ops.cuda import fgim as cuda_fgim
from emb2emb_fast.ops.lstm_read import lstm_pool
from emb2emb_fast.ops.portable import lstm as portable_lstm
from emb2emb_fast.text.tokenizer import END, Tokenizer
from emb2emb_fast.training.steps import GraphedStep, Step

pytestmark = pytest.mark.gpu

LSTM = LSTMConfig(6, 8, True, 16)
OTHERS = [RecurrentConfig("gru", 2, 6, 8, 16), TransformerConfig(8, 1, 2, 16, False, 16)]


@pytest.fixture(params=["cuda", "triton", "tiles", "torch"])
def fgim_kernel(request):
    with request.getfixturevalue(f"{request.param}_backend"):
        yield request.param


def autoencoder(config, ending=0.0):
    """On the processor and on the GPU. `ending` is added to the end token's logit."""
    with torch.device("cpu"):
        model = new_autoencoder(config, Tokenizer.train(Counter("abcdef"), 16)).requires_grad_(False).eval()
    model.output_layer()[1][END] += ending
    return model, copy.deepcopy(model).to("cuda")


@pytest.mark.parametrize("few_rows", [0, 256], ids=["with cuBLAS", "in one launch"])
@pytest.mark.parametrize("sizes", [(20, 600, 1), (20, 40, 30, 3)])
@pytest.mark.parametrize("full", [False, True])
def test_each_variant_of_fgim(cuda_backend, monkeypatch, few_rows, sizes, full):
    monkeypatch.setattr(cuda_fgim, "_FEW_ROWS", few_rows)
    with cuda_backend:
        loss = {"style_weight": 0.5, "adversarial_weight": 0.3, "discriminator": network(20, 33, 9, 2)} if full else {}
        z, source = torch.randn(2, 6, 20)
        assert_searches_by_definition(
            network(*sizes), z, torch.ones(1, sizes[-1]), source, weights=(2, 9), max_steps=5, **loss
        )


@pytest.mark.parametrize(
    ("kernel", "output", "targets"),
    [
        *((kernel, "logits", [1, 1.5]) for kernel in ("cuda", "triton", "tiles", "torch")),
        *((kernel, "softmax", [1, bad]) for kernel in ("tiles", "torch") for bad in (3, -1, 0.5, torch.nan)),
        *((kernel, "value", [1, torch.inf]) for kernel in ("tiles", "torch")),
    ],
    ids=str,
)
def test_a_target_out_of_range_that_the_host_cannot_see_moves_nothing(any_gpu, monkeypatch, kernel, output, targets):
    monkeypatch.setattr("emb2emb_fast.latent.targets._readable", lambda values, may_wait: None)  # as in a capture
    z, head = torch.randn(2, 5), network(5, 3 if output == "softmax" else 1)
    search = ef.FGIM(head, weights=(2 if output == "value" else 50,), output=output)
    with backends.forcing(kernel):
        moved, success, *_ = search.search(z, torch.tensor(targets))
    assert success.tolist() == [True, False]
    assert torch.equal(moved[1], z[1])


@pytest.mark.mock
def test_the_interpreter_sees_a_kernel_leave_its_tensors(mock):
    from emb2emb_fast.ops.triton.cosine_loss import forward_kernel

    a, loss, sums = torch.ones(2, 4).cuda(), torch.empty(2).cuda(), torch.empty(2, 3).cuda()
    forward_kernel[(2,)](a, a, loss, sums, 4, 4)
    with pytest.raises(Exception, match="reached outside"):
        forward_kernel[(2,)](a, a, loss, sums, 5, 8)


def test_the_widest_network_that_is_accepted_fits_in_shared_memory(cuda_backend):
    with cuda_backend:
        assert_searches_by_definition(network(3, 3100, 1), torch.randn(1, 3), 1, weights=(1,), max_steps=1)
        with pytest.raises(ef.BackendError, match="no kernel"):
            ef.FGIM(network(3, 3200, 1))(torch.randn(1, 3))


def test_compiles_whole(fgim_kernel):
    search, z = ef.FGIM(network(16, 24, 1), weights=(30,), max_steps=3), torch.randn(5, 16)
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(search, fullgraph=True, backend="aot_eager")(z), search(z))


@pytest.mark.mock
@pytest.mark.parametrize(
    ("kernel", "head", "target", "settings"),
    [
        ("cuda", "ReLU", 1, {}),
        ("cuda", "ReLU", 1, {"style_weight": 0.9}),
        ("triton", "ReLU", 1, {}),
        ("tiles", "LayerNorm", 2, {"output": "softmax"}),
        ("tiles", "GELU", "other", {"output": "softmax", "weights": "auto", "radius": 9, "sphere": True}),
        ("tiles", "SiLU", 1.5, {"weights": "auto", "output": "value"}),
        ("tiles", "Tanh", 1, {"weights": "auto", "bounds": (-5, 5.5)}),
    ],
    ids=str,
)
def test_a_fused_search_never_waits(mock, kernel, head, target, settings):
    classifier = random_head(head, 8, 12, 3 if settings.get("output") == "softmax" else 1).to("cuda")
    search, z = ef.FGIM(classifier, **{"weights": (5,), "max_steps": 6} | settings), torch.randn(3, 8, device="cuda")
    with backends.forcing(kernel):
        search.search(z[:1], target)  # the first call checks the traced layers against the network
        mock.waits = 0
        result = search.search(z, target)
        assert mock.waits == 0
    assert result.success.any()


@pytest.mark.mock
@pytest.mark.parametrize("kernel", ["torch", "graph"])
def test_fgims_floor_waits_once_in_four_steps(mock, kernel):
    with torch.device("cuda"):
        search, z = ef.FGIM(network(8, 12, 1), weights=(1e-3, 2e-3), max_steps=7), torch.randn(3, 8)
    with backends.forcing(kernel):
        search(z)
        mock.waits = mock.replays = 0
        search(z)
    assert (mock.waits, mock.replays) == (4, 4 * (kernel == "graph"))  # three between the blocks, and one to confirm


@pytest.mark.mock
@pytest.mark.parametrize(
    ("config", "kernel", "beam"),
    [
        *((LSTM, kernel, 1) for kernel in ("triton", "graph", "torch")),
        *((LSTM, kernel, 3) for kernel in ("graph", "torch")),
        *((config, "torch", beam) for config in OTHERS for beam in (1, 3)),
    ],
    ids=lambda value: getattr(value, "kind", value),
)
def test_decoding_waits_once_in_eight_steps(mock, config, kernel, beam):
    model = autoencoder(config, ending=-1e3)[1]  # so that it takes all 16 steps
    z = torch.randn(3, model.latent_size, device="cuda")
    with backends.forcing(kernel):
        mock.waits = 0
        model.decode_tokens(z, beam)
    checks_of_ids = config is LSTM and beam > 1
    assert 1 <= mock.waits - checks_of_ids <= 2


@pytest.mark.mock
def test_a_graph_replaces_the_launches_of_eight_steps(mock):
    model, launches = autoencoder(LSTM, ending=-1e3)[1], {}
    z = torch.randn(3, model.latent_size, device="cuda")
    for kernel in "torch", "graph":
        with backends.forcing(kernel):
            model.decode_tokens(z)
            mock.launches = mock.replays = 0
            model.decode_tokens(z)
        launches[kernel] = mock.launches
    assert mock.replays == 2
    assert launches["graph"] < launches["torch"] / 5


@pytest.mark.mock
def test_encoding_takes_no_more_operations_for_a_longer_text(mock):
    """Counted above torch's LSTM, which on a GPU is one call of cuDNN."""
    model, calls = autoencoder(LSTM)[1], []

    class Counting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls[-1] += 1
            return func(*args, **(kwargs or {}))

    for length in 2, 15:
        tokens = torch.full((3, length), 7, device="cuda")
        calls.append(0)
        mock.waits = 0
        with Counting():
            model.encode_tokens(tokens)
        assert mock.waits == 2  # each direction checks its ids
    assert calls[0] == calls[1]


@pytest.mark.parametrize("config", [LSTM, *OTHERS], ids=lambda config: config.kind)
@pytest.mark.parametrize("beam", [1, 3])
def test_the_floor_decodes_as_the_processor_does(any_gpu, config, beam):
    on_cpu, on_gpu = autoencoder(config, ending=-0.2)
    z = 3 * torch.randn(30, on_cpu.latent_size, device="cpu")
    with ef.use_backend("torch"):
        texts = on_gpu.decode(z, beam)
    with torch.device("cpu"):
        assert texts == on_cpu.decode(z, beam)


@pytest.mark.parametrize("kernel", ["graph", "triton"])
def test_a_kept_graph_sees_new_weights_in_any_mode(any_gpu, kernel):
    model = autoencoder(LSTMConfig(6, 8, True, 3))[1]
    for rows, mode in (5, torch.inference_mode), (3, torch.inference_mode), (4, torch.enable_grad):
        z = torch.randn(rows, model.latent_size)
        model.embedding.weight.data.normal_()
        with ef.use_backend("reference"):
            expected = model.decode(z)
        with backends.forcing(kernel), mode():
            assert model.decode(z) == expected


@pytest.mark.parametrize("kernel", ["torch", "graph", "tiles"])
def test_fgim_in_inference_mode(any_gpu, kernel):
    """Folding the BatchNorm then makes weights that autograd refuses to save."""
    search, z = ef.FGIM(random_head("BatchNorm", 8, 12, 1), weights=(2,), max_steps=4), torch.randn(3, 8)
    with ef.use_backend("reference"):
        expected = search(z).cpu()
    for mode in torch.inference_mode, torch.enable_grad:
        with backends.forcing(kernel), mode():
            torch.testing.assert_close(search(z.clone()).cpu(), expected)


@pytest.mark.skipif(torch.__version__ < "2.9", reason="reads torch's newer settings")
def test_cudnn_keeps_float32_and_the_users_setting(any_gpu, monkeypatch):
    model, run, seen = autoencoder(LSTM)[1], portable_lstm.run, []
    rnn = torch.backends.cudnn.rnn
    monkeypatch.setattr(portable_lstm, "run", lambda *given: seen.append(rnn.fp32_precision) or run(*given))
    model.encode(["a"])
    assert (seen, rnn.fp32_precision, torch.backends.cudnn.allow_tf32) == (["ieee"] * 2, "tf32", True)
    with torch.backends.flags(fp32_precision="ieee"):
        assert rnn.fp32_precision == torch.backends.cudnn.conv.fp32_precision  # which nothing has touched


def test_programs_that_force_cuda_still_encode_and_decode(any_gpu):
    model = autoencoder(LSTM)[1]
    with ef.use_backend("reference"):
        expected = model.decode(model.encode(["a b", "c"]))
    with ef.use_backend("cuda"):
        assert model.decode(model.encode(["a b", "c"])) == expected


def test_tokens_on_another_device_are_refused(any_gpu):
    model, tokens = autoencoder(LSTM)[1], torch.ones(1, 2, dtype=torch.int64, device="cpu")
    with pytest.raises(ef.InputError, match="tokens must be on cuda:0 with the weights, got cpu"):
        lstm_pool(model.decoder_weights().lstm, tokens, torch.tensor([2]), True)


@pytest.mark.parametrize("kernel", ["cuda", "triton", "tiles", "torch"])
def test_a_graph_of_a_search_sees_new_weights(any_gpu, kernel):
    classifier, z, target = network(32, 64, 1), torch.randn(3, 32), torch.ones(3)
    search, moved = partial(ef.FGIM(classifier, weights=(3, 30), max_steps=3), z, target), []
    with backends.forcing(kernel):
        search()
        graph = graphs.capture(lambda: moved.append(search()))
        classifier[0].weight.data.mul_(1.5)
        z.normal_()
        graph.replay()
        torch.testing.assert_close(moved[0].cpu(), search().cpu())


def test_a_graphed_training_step_equals_an_eager_one(any_gpu):
    def train(kind):
        torch.manual_seed(0)
        mapping = ef.OffsetNet(16)
        step = kind(lambda a, b: ef.cosine_loss(mapping(a), b), {mapping: 1e-2})
        return torch.stack([step(torch.randn(2, 4, 16).unbind(), 1 - n / 6).clone() for n in range(6)]).cpu()

    with ef.use_backend("gpu"):
        torch.testing.assert_close(train(GraphedStep), train(Step), atol=1e-4, rtol=1e-3)


def test_a_rewrite_on_the_gpu_equals_one_on_the_processor(bundled, gpu):
    texts, on_gpu = ["The food was cold and the waiter was rude.", "Terrible pizza."], ef.Rewriter.load(device="cuda")
    for method in bundled.methods:
        expected = bundled.rewrite(texts, "positive", method)
        with ef.use_backend("gpu" if gpu == "real" else "torch"):  # a model of this size is too much to interpret
            assert on_gpu.rewrite(texts, "positive", method) == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU, or the rehearsal of benchmarks/gpu.sh")
def test_training_on_the_gpu(gpu, request, monkeypatch):
    """The mock takes a few steps of a tiny model, with graphs but no kernel, so only a real GPU shows learning."""
    if gpu == "mock":
        request.getfixturevalue("tiny")
        monkeypatch.setattr(backends, "_DEVICES", {})
    with ef.use_backend("gpu"):
        rewriter = ef.train(toy.corpus(450 if gpu == "real" else 60), device="cuda", progress=False)
        assert rewriter.autoencoder.encode(["hello"]).is_cuda
        assert gpu == "mock" or toy.share_rewritten(rewriter, "formal", "casual") >= 0.8
