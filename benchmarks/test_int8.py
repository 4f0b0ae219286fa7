"""Products with bart-base's frozen weights. torch's int8 has one scale for a whole batch of inputs."""

import warnings

import pytest
import torch
from harness import on_gpu
from torch import nn

from emb2emb_fast.ops.int8_linear import Int8Linear, int8_pays

CPU_ROWS = [1, 8, 64, 512]
# A decoder layer's products, as inputs and outputs. Six such layers exceed the caches, as they do in use.
SHAPES = [(768, 768)] * 6 + [(768, 3072), (3072, 768)]


def quantized_by_torch(linears):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it is deprecated
        settings = {nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        return torch.ao.quantization.quantize_dynamic(linears, settings)


@pytest.fixture(scope="module")
def contenders(pytestconfig):
    if on_gpu() or not int8_pays():
        pytest.skip("int8 serves on a CPU with AVX2")
    layers = 1 if pytestconfig.getoption("--rehearse") else 6
    linears = nn.ModuleList(nn.Linear(*shape) for shape in SHAPES * layers).requires_grad_(False)
    ours = [Int8Linear(linear.weight, linear.bias) for linear in linears]
    return ours, {"float32": linears, "torch's int8": quantized_by_torch(linears)}


def test_decoder_products(race, contenders, rows):
    ours, rivals = contenders
    inputs = {depth: torch.randn(rows, depth) for depth, _ in SHAPES}

    def run(layers):
        for layer in layers:
            result = layer(inputs[layer.in_features])
        return result

    want = run(rivals["float32"])
    for layers in (ours, rivals["torch's int8"]):
        assert (run(layers) - want).norm() < 0.05 * want.norm()
    theirs = {name: lambda layers=layers: run(layers) for name, layers in rivals.items()}
    race("int8 products", f"batch {rows}", lambda: run(ours), theirs, turns=5)
