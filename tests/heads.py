"""Classifiers as people write them, for tests and benchmarks."""

import torch
from torch import nn
from torch.nn import functional as F


class Residual(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.block = nn.Sequential(*layers)

    def forward(self, x):
        return x + self.block(x)


class Prototypes(nn.Module):
    def __init__(self, dim, classes):
        super().__init__()
        self.prototypes, self.log_scale = nn.Parameter(torch.randn(classes, dim)), nn.Parameter(torch.tensor(2.5))

    def forward(self, x):
        return self.log_scale.exp() * (F.normalize(x, dim=-1) @ F.normalize(self.prototypes, dim=-1).T)


def _around(*middle):
    return lambda dim, units, outputs: nn.Sequential(
        nn.Linear(dim, units), *(make(units) for make in middle), nn.Linear(units, outputs)
    )


def _with(activation, **options):
    return lambda units: activation(**options)


def _block(units):
    return Residual(nn.LayerNorm(units), nn.Linear(units, units), nn.GELU(), nn.Linear(units, units))


# Each takes the sizes of the input, a hidden layer and the output.
HEADS = {
    "ReLU": _around(_with(nn.ReLU, inplace=True), _with(nn.Dropout)),
    "GELU": _around(_with(nn.GELU)),
    "GELU by tanh": _around(_with(nn.GELU, approximate="tanh")),
    "Tanh": _around(_with(nn.Tanh)),
    "SiLU": _around(_with(nn.SiLU)),
    "SELU": _around(_with(nn.SELU)),
    "ELU": _around(_with(nn.ELU, alpha=0.7)),
    "LayerNorm": _around(nn.LayerNorm, _with(nn.GELU)),
    "RMSNorm": _around(_with(nn.SiLU), nn.RMSNorm),
    "BatchNorm": _around(nn.BatchNorm1d, _with(nn.ReLU)),
    "residual": _around(_with(nn.GELU), _block),
    "two blocks": _around(_block, _block, _with(nn.ReLU)),
    "residual input": lambda dim, units, outputs: nn.Sequential(
        Residual(nn.Linear(dim, units), nn.GELU(), nn.Linear(units, dim)), nn.Linear(dim, outputs)
    ),
    "cosine": lambda dim, units, outputs: Prototypes(dim, outputs),
}


def random_head(name, dim, units, outputs):
    """Steep enough to reach a threshold, and with no norm left at its identity."""
    head = HEADS[name](dim, units, outputs).eval()
    with torch.no_grad():
        for part in head.modules():
            if isinstance(part, (nn.LayerNorm, nn.RMSNorm, nn.BatchNorm1d)):
                for tensor in (*part.parameters(), *part.buffers()):
                    tensor += (0.4 * torch.rand(tensor.shape)).to(tensor.dtype)
        if isinstance(head, nn.Sequential):
            head[-1].weight *= 4
    return head
