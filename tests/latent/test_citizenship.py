"""The public modules among PyTorch's other parts."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
from fgim_oracle import network
from torch import nn

import emb2emb_fast as ef

MODULES = {
    "OffsetNet": lambda: ef.OffsetNet(8, 2),
    "ResNet": lambda: ef.ResNet(8),
    "MLP": lambda: ef.MLP(8, 2, 5),
    "FGIM": lambda: ef.FGIM(network(8, 12, 1)),
}


@pytest.mark.parametrize("name", MODULES)
def test_survives_copying_casting_and_compiling(name):
    module, z = MODULES[name](), torch.randn(5, 8)
    wanted = module(z)
    for twin in (
        copy.deepcopy(module),
        pickle.loads(pickle.dumps(module)),
        torch.compile(module, fullgraph=True, backend="aot_eager"),
    ):
        torch.testing.assert_close(twin(z), wanted)
    torch.testing.assert_close(module.to(torch.float64)(z.double()), wanted.double(), atol=1e-4, rtol=1e-4)


def test_a_gradient_penalty_reaches_the_mapping():
    mapping, critic, z = ef.OffsetNet(8), network(8, 6, 1), torch.randn(5, 8, requires_grad=True)

    def penalty():
        moved = mapping(z)
        slope = torch.autograd.grad(critic(moved).sum() + ef.cosine_loss(moved, z), z, create_graph=True)[0]
        return torch.autograd.grad((slope.norm(dim=1) - 1).square().mean(), list(mapping.parameters()))

    found = penalty()
    with ef.use_backend("reference"):
        torch.testing.assert_close(found, penalty())


class Moved(torch.utils.data.Dataset):
    def __init__(self):
        self.move, self.batches = nn.Sequential(ef.OffsetNet(64), ef.FGIM(network(64, 64, 1))), torch.randn(4, 600, 64)

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, number):
        return self.move(self.batches[number]).detach()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forked_dataloader_workers_after_the_parent_has_used_its_threads():
    dataset = Moved()
    wanted = [dataset[number] for number in range(len(dataset))]
    loader = torch.utils.data.DataLoader(dataset, None, num_workers=2, timeout=60, multiprocessing_context="fork")
    torch.testing.assert_close(list(loader), wanted, atol=1e-4, rtol=1e-4)


def test_a_rewriter_survives_pickling(bundled):
    assert pickle.loads(pickle.dumps(bundled)).rewrite(["Bad food."], "positive") == bundled.rewrite(
        ["Bad food."], "positive"
    )


def test_triton_is_imported_only_when_used():
    script = "import sys, torch, emb2emb_fast as ef; ef.OffsetNet(4)(torch.ones(1, 4)); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "emb2emb_fast.ops.offset_layer" in imported
    assert "triton" not in imported
