"""Mai et al.'s losses for a mapping: through autograd, and as a step on the fused kernel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.latent import tracing
from emb2emb_fast.latent.mappings import OffsetNet
from emb2emb_fast.ops import adamw, backends
from emb2emb_fast.ops.cosine_loss import cosine_loss
from emb2emb_fast.ops.layers import MAX_LAYERS, Activation, Add, Layer, Linear
from emb2emb_fast.ops.mapping_loss import LossWeights, mapping_loss
from emb2emb_fast.training.steps import MAX_GRADIENT_NORM, Step

_LAYERS_OF_AN_OFFSET = 4


@dataclass(frozen=True)
class StyleTerm:
    classifier: nn.Module
    targets: Callable[[Tensor], Tensor]  # from z [S, B, d] to probabilities that broadcast to [S, B, A]
    aspects: int
    weight: float


@dataclass(frozen=True)
class MappingLoss:
    """The cosine distance from the moved vectors to their goals, the adversarial term, and perhaps a style's."""

    mappings: Sequence[nn.Module]
    discriminator: nn.Module
    adversarial_weight: float
    style: StyleTerm | None = None

    def __call__(self, z: Tensor, goal: Tensor | None = None) -> Tensor:
        """z is [S, B, d], with B rows for each mapping, or [B, d] for one. The goal is by default z itself."""
        z, goal = self.by_mapping(z, goal)
        moved = torch.stack([mapping(own) for mapping, own in zip(self.mappings, z, strict=True)])
        task = cosine_loss(moved, goal)
        if (style := self.style) is not None:
            logits = style.classifier(moved)
            mismatch = F.binary_cross_entropy_with_logits(logits, style.targets(z).expand_as(logits)) * style.aspects
            task = style.weight * mismatch + (1 - style.weight) * task
        return task + self._adversarial_terms(goal.flatten(0, 1), moved.flatten(0, 1))

    def by_mapping(self, z: Tensor, goal: Tensor | None = None) -> tuple[Tensor, Tensor]:
        shape = len(self.mappings), *z.shape[-2:]
        return z.reshape(shape), (z if goal is None else goal).reshape(shape)

    def _adversarial_terms(self, real: Tensor, moved: Tensor) -> Tensor:
        """The mapping's and the discriminator's. Each reaches only its own weights, so one step serves both."""
        judged_real, judged_fake = self.discriminator(torch.cat([real, moved.detach()])).chunk(2)
        own = (F.softplus(-judged_real) + F.softplus(judged_fake)).mean() / 2
        if not self.adversarial_weight:
            return own
        frozen = {name: parameter.detach() for name, parameter in self.discriminator.named_parameters()}
        judged = torch.func.functional_call(self.discriminator, frozen, (moved,))
        return own + self.adversarial_weight * F.softplus(-judged).mean()


class FusedMappingStep(Step):
    """The same step without autograd: one kernel for the losses, and one for the update."""

    @staticmethod
    def serves(loss: MappingLoss) -> bool:
        weights = [weight for part in (*loss.mappings, loss.discriminator) for weight in part.parameters()]
        most_offsets = MAX_LAYERS // _LAYERS_OF_AN_OFFSET
        return (
            all(type(mapping) is OffsetNet and len(mapping.mapping_in) <= most_offsets for mapping in loss.mappings)
            and all(weight.is_cpu and weight.dtype == torch.float32 and weight.requires_grad for weight in weights)
            and not (loss.style is not None and loss.style.classifier.training)  # its dropout would count
            and backends.choose("a mapping's step", weights) == "cpu"
        )

    def __init__(self, loss: MappingLoss, rates: Mapping[nn.Module, float]) -> None:
        super().__init__(loss, rates)
        self._terms = loss
        self._mappings = [_offset_layers(mapping) for mapping in loss.mappings]
        like = next(loss.discriminator.parameters()).new_empty(0, self._mappings[0][0].width)
        with torch.no_grad():
            self._discriminator = tracing.trace(loss.discriminator, like, ()).graph.layers
            self._classifier = () if loss.style is None else tracing.trace(loss.style.classifier, like, ()).graph.layers

    @torch.no_grad()
    def _descend(self, inputs: Sequence[Tensor]) -> Tensor:
        z, goal = self._terms.by_mapping(*inputs)
        share, style = 1 / (z.shape[0] * z.shape[1]), self._terms.style
        weights, target = LossWeights(0, share, share * self._terms.adversarial_weight, share / 2), None
        if style is not None:
            outputs = self._classifier[-1].width
            target = style.targets(z).expand(*z.shape[:2], outputs)
            style_weight = share * style.weight * style.aspects / outputs
            weights = weights._replace(style_weight=style_weight, cosine_weight=share * (1 - style.weight))
        loss, tapes = mapping_loss(z, goal, target, self._mappings, self._classifier, self._discriminator, weights)
        adamw.descend(self.optimizer, tapes, MAX_GRADIENT_NORM)
        return loss


def _offset_layers(mapping: nn.Module) -> list[Layer]:
    assert isinstance(mapping, OffsetNet)
    layers: list[Layer] = []
    for inner, outer in zip(mapping.mapping_in, mapping.mapping_out, strict=True):
        assert isinstance(inner, nn.Linear)
        assert isinstance(outer, nn.Linear)
        y, width = len(layers), inner.out_features
        layers.append(Linear(y, width, inner.weight, inner.bias))
        layers.append(Activation(y + 1, width, "selu", 0.0))
        layers.append(Linear(y + 2, width, outer.weight, outer.bias))
        layers.append(Add(y + 3, width, y))
    return layers
