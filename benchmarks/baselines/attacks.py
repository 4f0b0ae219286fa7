"""The attack libraries' searches for the smallest flip, at their default steps. Each returns the moved vectors."""

import pytest
import torch
from torch import nn


class _Rescaled(nn.Module):
    """The attacks are for pictures in 0..1. This maps a box around the data to those, with room for any move."""

    def __init__(self, logits, z):
        super().__init__()
        self.logits, self.width = logits, 4 * float(z.abs().max())

    def encode(self, z):
        return (z / self.width + 0.5)[:, None, None]

    def decode(self, picture):
        return (picture.flatten(1) - 0.5) * self.width

    def forward(self, picture):
        return self.logits(self.decode(picture))


def attacks(logits, z):
    """By name, for a module that gives two logits."""
    foolbox = pytest.importorskip("foolbox", reason="needs the 'benchmark' extra")
    torchattacks = pytest.importorskip("torchattacks", reason="needs torchattacks; see docs/benchmarks.md")
    model, labels = _Rescaled(logits, z).eval(), logits(z).argmax(1)
    wrapped, pictures = foolbox.PyTorchModel(model, (0, 1), device=z.device), model.encode(z)
    fab = torchattacks.FAB(model, norm="L2", eps=torch.inf, n_classes=2)
    return {
        "DDN": lambda: model.decode(foolbox.attacks.DDNAttack().run(wrapped, pictures, labels)),
        "FAB": lambda: model.decode(fab(pictures, labels)),
        "DeepFool": lambda: model.decode(foolbox.attacks.L2DeepFoolAttack().run(wrapped, pictures, labels)),
    }
