"""The fixed FGIM workload at the paper's sizes."""

import safetensors.torch
from torch import nn


def load_fixture(path):
    """The classifier, the discriminator, the vectors and their targets."""
    tensors = safetensors.torch.load_file(path)
    networks = nn.ModuleDict(
        {
            "classifier": nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1)),
            "discriminator": nn.Sequential(
                nn.Linear(512, 300), nn.ReLU(), nn.Linear(300, 300), nn.ReLU(), nn.Linear(300, 1)
            ),
        }
    )
    z, target = tensors.pop("z").float(), tensors.pop("target")
    networks.load_state_dict(tensors)
    return *networks.eval().requires_grad_(False).values(), z, target
