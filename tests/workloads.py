"""The fixed FGIM workload at the paper's sizes."""

import copy

import safetensors.torch
import torch
from torch import nn


def load_fixture(path):
    """The classifier, the discriminator, the vectors and their targets."""
    tensors = safetensors.torch.load_file(path, str(torch.get_default_device()))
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


def repeated(z, rows):
    """`rows` vectors: these, and then these again with a little noise."""
    more = z.repeat(rows // len(z) + 1, 1)[len(z) : rows]
    return torch.cat([z[:rows], more + 0.01 * z.std() * torch.randn_like(more)])


def widened(classifier, discriminator, z, target):
    """A synthetic workload of twice the size that searches much as this one: rotated, with each unit split in two."""
    rotation = torch.linalg.qr(torch.randn(2 * z.shape[1], z.shape[1]))[0].t()
    classifier, discriminator = copy.deepcopy([classifier, discriminator])
    for layer in classifier[0], discriminator[0]:
        layer.weight.data = layer.weight @ rotation
    first, last = classifier[0], classifier[2]
    jitter = 0.1 * first.weight.std() * torch.randn_like(first.weight)
    first.weight.data, first.bias.data = torch.cat([first.weight + jitter, first.weight - jitter]), first.bias.repeat(2)
    last.weight.data = last.weight.repeat(1, 2) / 2
    return classifier, discriminator, z @ rotation, target
