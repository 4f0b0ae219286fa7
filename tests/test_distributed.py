"""Two gloo processes on loopback."""

import os
import socket
import subprocess
import sys

import pytest
import toy

import emb2emb_fast as ef

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

OWN_LOOP = """
import torch, emb2emb_fast as ef
from torch import distributed as dist, nn
dist.init_process_group("gloo")
torch.manual_seed(0)
classifier = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
model = nn.Sequential(ef.OffsetNet(8), ef.FGIM(nn.parallel.DistributedDataParallel(classifier)))
z = torch.randn(2, 5, 8)
whole = z.flatten(0, 1)
wanted = torch.autograd.grad(ef.cosine_loss(model(whole), whole), list(model.parameters()))
shared, own = nn.parallel.DistributedDataParallel(model), z[dist.get_rank()]
ef.cosine_loss(shared(own), own).backward()
torch.testing.assert_close([weight.grad for weight in model.parameters()], list(wanted))
print("agreed")
dist.destroy_process_group()
"""


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, *launcher, *arguments], capture_output=True, text=True, env=environment, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_modules_under_a_users_own_ddp(tmp_path):
    (tmp_path / "loop.py").write_text(OWN_LOOP)
    assert torchrun(tmp_path / "loop.py").count("agreed") == 2


def test_a_sharded_rewrite_gives_one_process_s_text(toy_folder, tmp_path):
    (source := tmp_path / "in.txt").write_text("\n".join(toy.in_style(toy.frames(1100), "formal")))
    ef.rewrite_file(ef.Rewriter.load(toy_folder), source, tmp_path / "one.txt", to="pirate")
    flags = "--model", toy_folder, "--to", "pirate", "--input", source
    assert torchrun("-m", "emb2emb_fast", "rewrite", *flags) == (tmp_path / "one.txt").read_text()


def test_training_learns(toy_folder, tmp_path):
    for style, texts in toy.corpus(300).items():
        (tmp_path / style).write_text("\n".join(texts))
    flags = "--out", tmp_path / "model", "--autoencoder", toy_folder, "--plain"
    styles = (f"{style}={tmp_path / style}" for style in ("formal", "casual"))
    assert torchrun("-m", "emb2emb_fast", "train", *flags, *styles) == f"{tmp_path / 'model'}\n"
    assert toy.share_rewritten(ef.Rewriter.load(tmp_path / "model"), "formal", "casual") >= 0.8
