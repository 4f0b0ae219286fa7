"""What is particular to the GPU back ends. The other files here check their arithmetic."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from fgim_oracle import assert_searches_by_definition, network
from numerics import assert_matches

import emb2emb_fast as ef
from emb2emb_fast.ops import gpu
from emb2emb_fast.ops.offset_layer import offset_layer
from emb2emb_fast.ops.reference.offset_layer import offset_layer as reference_layer
from emb2emb_fast.training.steps import GraphedStep, Step

pytestmark = pytest.mark.gpu
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cuda", "triton"])
def either(request):
    with request.getfixturevalue(f"{request.param}_backend"):
        yield request.param


def always_take(monkeypatch, variant):
    monkeypatch.setattr(gpu, "fastest", lambda rows, case, variants: variants[variant]())


@pytest.mark.parametrize("variant", [0, 1])
@pytest.mark.parametrize("sizes", [(20, 600, 1), (20, 40, 30, 3)])
@pytest.mark.parametrize("full", [False, True])
def test_each_variant_of_fgim(cuda_backend, monkeypatch, variant, sizes, full):
    always_take(monkeypatch, variant)
    with cuda_backend:
        loss = {"style_weight": 0.5, "adversarial_weight": 0.3, "discriminator": network(20, 33, 9, 2)} if full else {}
        z, source = torch.randn(2, 6, 20)
        assert_searches_by_definition(
            network(*sizes), z, torch.ones(1, sizes[-1]), source, weights=(2, 9), max_steps=5, **loss
        )


@pytest.mark.parametrize("variant", [0, 1, 2])
def test_each_variant_of_the_offset_layer(triton_backend, monkeypatch, variant):
    always_take(monkeypatch, variant)
    with triton_backend:
        parameters = [torch.randn(shape) / 12 for shape in ((140, 140), (140,)) * 2]
        assert_matches(offset_layer, reference_layer, torch.randn(70, 140), *parameters)


def test_a_target_out_of_range_that_the_host_cannot_see_moves_nothing(either, monkeypatch):
    z, target = torch.randn(2, 5), torch.tensor([[1.0], [1.5]]).double()
    monkeypatch.setattr("emb2emb_fast.latent.targets._readable", lambda values, may_wait: None)
    moved, success, *_ = ef.FGIM(network(5, 1)).search(z, target)
    assert success.tolist() == [True, False]
    assert torch.equal(moved[1], z[1])


def test_the_widest_network_that_is_accepted_fits_in_shared_memory(cuda_backend):
    with cuda_backend:
        assert_searches_by_definition(network(3, 3100, 1), torch.randn(1, 3), 1, weights=(1,), max_steps=1)
        with pytest.raises(ef.BackendError, match="no kernel"):
            ef.FGIM(network(3, 3200, 1))(torch.randn(1, 3))


def test_compiles_whole(either):
    search, z = ef.FGIM(network(16, 24, 1)), torch.randn(5, 16)
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(search, fullgraph=True, backend="aot_eager")(z), search(z))


def test_triton_compiles_for_real_gpus():
    pytest.importorskip("triton", reason="needs the 'triton' extra")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    subprocess.run([sys.executable, Path(__file__).with_name("compile_triton.py")], env=environment, check=True)


@needs_gpu
def test_gpu_kernels_are_used_only_when_asked_for():
    search, z = ef.FGIM(network(4, 4, 1).cuda()), torch.ones(1, 4).cuda()
    assert (search.backend_for(z) == "reference") != (os.environ.get("EMB2EMB_GPU_KERNELS") == "1")
    with ef.use_backend("gpu"):
        assert search.backend_for(z) != "reference"


@needs_gpu
def test_a_search_never_waits_and_a_graph_of_it_sees_new_weights(either):
    classifier, z, target = network(32, 64, 1), torch.randn(50, 32), torch.ones(50)
    search = partial(ef.FGIM(classifier), z, target)
    search()
    torch.cuda.set_sync_debug_mode("error")
    try:
        search()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        moved = search()
    classifier[0].weight.data.mul_(1.5)
    z.normal_()
    graph.replay()
    torch.testing.assert_close(moved, search())


@needs_gpu
def test_a_graphed_training_step_equals_an_eager_one():
    def train(kind):
        torch.manual_seed(0)
        mapping = ef.OffsetNet(32).cuda()
        step = kind(lambda a, b: ef.cosine_loss(mapping(a), b), {mapping: 1e-2})
        return torch.stack([step(torch.randn(2, 64, 32).cuda().unbind(), 1 - n / 10).clone() for n in range(10)])

    with ef.use_backend("gpu"):
        torch.testing.assert_close(train(GraphedStep), train(Step), atol=1e-4, rtol=1e-3)


@needs_gpu
def test_a_rewrite_on_the_gpu_equals_one_on_the_cpu(bundled):
    texts = ["The food was cold and the waiter was rude.", "Terrible pizza."]
    with ef.use_backend("gpu"):
        for method in bundled.methods:
            assert ef.Rewriter.load(device="cuda").rewrite(texts, "positive", method) == bundled.rewrite(
                texts, "positive", method
            )


@needs_gpu
def test_training_on_the_gpu_learns():
    import toy

    with ef.use_backend("gpu"):
        assert toy.share_rewritten(ef.train(toy.corpus(450), device="cuda", progress=False), "formal", "casual") >= 0.8
