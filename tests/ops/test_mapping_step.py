"""The fused step of a mapping against the same step through autograd."""

import copy

import pytest
import torch
from torch import nn

import emb2emb_fast as ef
from emb2emb_fast.latent.classifiers import new_classifier, new_discriminator
from emb2emb_fast.training.mapping_loss import FusedMappingStep, MappingLoss, StyleTerm
from emb2emb_fast.training.steps import Step


def new_loss(dim, mappings, layers, outputs, wang=False):
    style = None
    if outputs:
        classifier = new_classifier(dim, outputs, wang).eval().requires_grad_(False)
        style = StyleTerm(classifier, lambda z: z[..., :outputs].sigmoid().float(), 2, 0.4)
    return MappingLoss([ef.OffsetNet(dim, layers) for _ in range(mappings)], new_discriminator(dim), 0.3, style)


def parts_of(loss):
    return {nn.ModuleList(loss.mappings): 1e-3, loss.discriminator: 1e-3}


@pytest.mark.parametrize("scale", [0.1, 30])  # the larger one's gradients are clipped
@pytest.mark.parametrize(
    ("rows", "sizes"), [(1, (5, 1, 1, 0)), (32, (64, 2, 1, 1)), (101, (37, 3, 2, 3)), (9, (130, 1, 1, 2, True))]
)
def test_takes_the_steps_that_autograd_takes(backend, rows, sizes, scale):
    loss = new_loss(*sizes)
    assert FusedMappingStep.serves(loss) == (backend != "reference")
    if backend == "reference":
        return
    twin = copy.deepcopy(loss)
    fused, plain = FusedMappingStep(loss, parts_of(loss)), Step(twin, parts_of(twin))
    ours, theirs = (list(nn.ModuleList(parts_of(own)).parameters()) for own in (loss, twin))
    for _ in range(2):
        inputs = (scale * torch.randn(1 if sizes[3] else 2, sizes[1], rows, sizes[0])).unbind()
        got = fused(inputs, 0.5)
        with ef.use_backend("reference"):
            torch.testing.assert_close(got, plain(inputs, 0.5))
        for own, other in zip(ours, theirs, strict=True):
            for name, want in plain.optimizer.state[other].items():  # the first moment is the clipped gradient
                assert (fused.optimizer.state[own][name] - want).norm() <= 1e-3 * want.norm() + 1e-10
            assert (own - other).abs().median() < 1e-6
            own.data.copy_(other)  # Adam magnifies the rounding of a gradient near zero


def test_other_mappings_take_autograd():
    assert not FusedMappingStep.serves(MappingLoss([ef.MLP(4)], new_discriminator(4), 0.1))
