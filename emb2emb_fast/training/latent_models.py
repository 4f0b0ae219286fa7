"""Train what works on z: the classifier, the mean offsets, and the mappings with their discriminator.

The encoder is frozen by now, so each sentence is encoded once.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.ops.cosine_loss import cosine_loss
from emb2emb_fast.rewriting.model import Model
from emb2emb_fast.rewriting.moves import classifier_targets
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.recipes import Recipe

_BATCH = 64
_INPUT_NOISE = 0.5  # times the spread of z


class Embedded(NamedTuple):
    z: Tensor
    styles: Tensor

    def batches(self) -> list[Tensor]:
        return list(torch.randperm(len(self.z)).split(_BATCH))

    def epochs(self, least_steps: int, epochs: float) -> float:
        return max(epochs, least_steps / -(-len(self.z) // _BATCH))


def embed(model: Model, corpus: Corpus) -> Embedded:
    order = corpus.lengths.argsort(stable=True)
    z = torch.cat([model.autoencoder.encode_tokens(corpus.padded(rows)) for rows in order.split(2048)])
    return Embedded(z, corpus.styles[order].to(z.device))


def set_mean_offsets(model: Model, data: Embedded) -> None:
    """Shen et al.'s baseline: the mean of a style's vectors less the mean of all the others."""
    for style, offset in enumerate(model.mean_offsets):
        offset.copy_(data.z[data.styles == style].mean(0) - data.z[data.styles != style].mean(0))


def train_classifier(run: Run, model: Model, data: Embedded, recipe: Recipe) -> None:
    count, noise = len(model.config.styles), _INPUT_NOISE * data.z.std(0).mean()
    weights = len(data.styles) / (count * data.styles.bincount())

    def loss(rows: Tensor) -> Tensor:
        z, styles = data.z[rows], data.styles[rows]
        logits = model.classifier(z + noise * torch.randn_like(z))
        return F.binary_cross_entropy_with_logits(logits, classifier_targets(styles, count), weights[styles, None])

    run.fit(
        "classifier",
        model.classifier,
        loss,
        data.batches,
        data.epochs(300, 6),
        {model.classifier: recipe.classifier_rate},
    )


def train_mappings(run: Run, model: Model, data: Embedded, recipe: Recipe) -> None:
    """Mai et al.'s unsupervised loss. Each vector is sent toward another style than its own.

    The mappings and the discriminator take their steps together, each on its own loss.
    """
    count, discriminator = len(model.config.styles), model.discriminator
    model.classifier.requires_grad_(False)
    for mapping in model.mappings:  # each starts as the identity
        for parameter in mapping.get_submodule("mapping_out").parameters():
            nn.init.zeros_(parameter)

    def loss(rows: Tensor) -> Tensor:
        targets, order = ((data.styles[rows] + torch.randint(1, count, (len(rows),)).to(model.device)) % count).sort()
        z = data.z[rows][order]
        groups = z.split(targets.bincount(minlength=count).tolist())
        moved = torch.cat([mapping(group) for mapping, group in zip(model.mappings, groups, strict=True)])

        style = F.binary_cross_entropy_with_logits(model.classifier(moved), classifier_targets(targets, count))
        frozen = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
        fooled = F.softplus(-torch.func.functional_call(discriminator, frozen, (moved,))).mean()
        real, fake = discriminator(torch.cat([z, moved.detach()])).chunk(2)
        return (
            recipe.style_weight * style
            + (1 - recipe.style_weight) * cosine_loss(moved, z)
            + recipe.adversarial_weight * fooled
            + (F.softplus(-real) + F.softplus(fake)).mean() / 2
        )

    both = nn.ModuleDict({"mappings": model.mappings, "discriminator": discriminator})
    rates = {model.mappings: recipe.mapping_rate, discriminator: recipe.discriminator_rate}
    run.fit("mappings", both, loss, data.batches, data.epochs(300, 2), rates)
