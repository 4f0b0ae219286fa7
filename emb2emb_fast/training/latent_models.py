"""Train what works on z: the classifier, the mean offsets, and the mappings with their discriminator."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.latent.mappings import OffsetNet
from emb2emb_fast.models.pairs import Emb2EmbModel
from emb2emb_fast.models.styles import StyleModel
from emb2emb_fast.training.checkpoints import StageProgress
from emb2emb_fast.training.embeddings import Embeddings
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.mapping_loss import MappingLoss, StyleTerm
from emb2emb_fast.training.recipes import Recipe
from emb2emb_fast.training.shares import stated_shares
from emb2emb_fast.training.text_models import Balance

BATCH = 64
_LEAST_STEPS = 300


def _batches(rows: Tensor, size: int, count: int) -> Tensor:
    """[count, size]: the rows in random order, over again as often as it takes."""
    rounds = -(-count * size // len(rows))
    return torch.cat([rows[torch.randperm(len(rows))] for _ in range(rounds)])[: count * size].view(count, size)


def _steps(rows: int) -> int:
    return -(-rows // BATCH)


def _others(model: StyleModel, labels: Tensor) -> Tensor:
    """[N, S]: how far each row has another style of the same aspect."""
    stated = labels[:, model.aspects.aspect_of] >= 0
    return stated * (1 - stated_shares(model.aspects, labels))


def set_mean_offsets(model: StyleModel, z: Embeddings, labels: Tensor) -> None:
    """Shen et al.'s baseline: the mean of a style's vectors less the mean of the others."""
    model.mean_offsets.copy_(z.mean(stated_shares(model.aspects, labels)) - z.mean(_others(model, labels)))


def train_classifier(run: Run, model: StyleModel, z: Embeddings, labels: Tensor, recipe: Recipe) -> None:
    """It learns on standardised vectors, and the standardisation is then folded into its first layer."""
    balance, outputs = Balance(model.aspects, labels), model.aspects.logit_styles
    mean, spread = z[:4096].mean(0), z[:4096].var(0).mean().sqrt().clamp(min=1e-6)
    noise = recipe.classifier_noise / (spread if recipe.absolute_noise else 1)

    def gather(rows: Tensor) -> list[Tensor]:
        return [z[rows], *(part[:, outputs].to(model.device) for part in balance(labels[rows]))]

    def loss(x: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        logits = model.classifier((x - mean) / spread + noise * torch.randn_like(x))
        return F.binary_cross_entropy_with_logits(logits, targets, weights)

    steps = _steps(len(z))
    run.fit(
        "classifier",
        loss,
        lambda: _batches(torch.arange(len(z)), BATCH, steps).unbind(),
        max(6, _LEAST_STEPS / steps),
        {model.classifier: recipe.classifier_rate},
        gather,
    )
    first: nn.Linear = model.classifier.requires_grad_(False)[0]  # type: ignore[assignment]
    first.bias.sub_(first.weight.div_(spread) @ mean)


def start_as_identity(mapping: nn.Module) -> None:
    if isinstance(mapping, OffsetNet):
        for parameter in mapping.mapping_out.parameters():
            nn.init.zeros_(parameter)


def style_mapping_loss(model: StyleModel, recipe: Recipe) -> MappingLoss:
    """Mai et al.'s unsupervised loss on vectors [S, B, d], where each style's mapping gets its own B.

    The classifier is asked to see every other aspect as it did before the move.
    """
    aspects = model.aspects
    outputs, aspect_of = torch.tensor(aspects.logit_styles), torch.tensor(aspects.aspect_of)
    aimed = (aspect_of[:, None] == aspect_of[outputs])[:, None].to(model.device)
    wanted = (torch.arange(len(aspect_of))[:, None] == outputs)[:, None].float().to(model.device)

    def targets(z: Tensor) -> Tensor:
        return wanted.where(aimed, model.classifier(z).sigmoid()) if len(aspects.all) > 1 else wanted

    style = StyleTerm(model.classifier, targets, len(aspects.all), recipe.style_weight)
    return MappingLoss(list(model.mappings), model.discriminator, recipe.adversarial_weight, style)


def train_style_mappings(
    run: Run, model: StyleModel, z: Embeddings, labels: Tensor, recipe: Recipe, epochs: float = 2
) -> None:
    """Each mapping learns from the vectors that have another style than its own."""
    pools = [(column >= 0.5).nonzero()[:, 0] for column in _others(model, labels).T]
    pools = [pool if len(pool) else torch.arange(len(z)) for pool in pools]
    size, steps = max(BATCH // len(pools), 8), _steps(len(z))
    for mapping in model.mappings:
        start_as_identity(mapping)
    run.fit(
        "mappings",
        style_mapping_loss(model, recipe),
        lambda: torch.stack([_batches(pool, size, steps) for pool in pools], 1).unbind(),
        max(epochs, _LEAST_STEPS / steps),
        {model.mappings: recipe.mapping_rate, model.discriminator: recipe.discriminator_rate},
        lambda rows: [z[rows]],
    )


def pair_mapping_loss(model: Emb2EmbModel, recipe: Recipe) -> MappingLoss:
    """Mai et al.'s supervised loss: the cosine distance to the target's vector, and the adversarial term."""
    return MappingLoss([model.mapping], model.discriminator, recipe.adversarial_weight)


def train_pair_mapping(
    run: Run, model: Emb2EmbModel, z: Embeddings, recipe: Recipe, epochs: float = 10
) -> StageProgress:
    """`z` holds each source's vector, and then its target's."""
    sides, steps = torch.arange(len(z)) % 2, _steps(len(z) // 2)
    model.mean_offset.copy_(z.mean(F.one_hot(sides).float()).diff(dim=0)[0])
    start_as_identity(model.mapping)
    return run.fit(
        "mapping",
        pair_mapping_loss(model, recipe),
        lambda: _batches(torch.arange(0, len(z), 2), BATCH, steps).unbind(),
        max(epochs, 2 * _LEAST_STEPS / steps),
        {model.mapping: recipe.mapping_rate, model.discriminator: recipe.discriminator_rate},
        lambda rows: [z[rows], z[rows + 1]],
    )
