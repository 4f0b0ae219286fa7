"""Training the rater, on spoiled pairs and on a reader's verdicts."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.models.config import OK, VERDICTS
from emb2emb_fast.models.measures import measure
from emb2emb_fast.models.rater import MEASURES
from emb2emb_fast.models.styles import TransducerModel
from emb2emb_fast.training.faults import Spoiler
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.transducer import WordPair

_SPOILED = 2  # faulty rewrites of each pair
_SYNTHETIC_WEIGHT = 0.1  # beside a reading's
_STEPS, _RATE = 300, 1e-2
_DECAY = 4.0  # of the squared weights, against the summed loss
_AT_ONCE = 256


class Rated(NamedTuple):
    pair: WordPair  # a source and its rewrite
    verdict: int


def spoiled(model: TransducerModel, pairs: Sequence[WordPair], seed: int) -> list[Rated]:
    """Each pair as it is, and with faults. The transducer must not have learned them, or they would look too good."""
    spoiler = Spoiler(model.vocabulary.words, [pair.target for pair in pairs], random.Random(seed))
    rated = [Rated(pair, OK) for pair in pairs]
    for pair in pairs:
        faults = filter(None, (spoiler.spoil(pair.source, pair.target) for _ in range(_SPOILED)))
        rated += [Rated(pair._replace(target=words), verdict) for words, verdict in faults]
    return rated


def train_rater(run: Run, model: TransducerModel, synthetic: Sequence[Rated], read: Sequence[Rated]) -> None:
    """Where there are readings, the synthetic rows have a bias of their own, so that only the readers calibrate it."""
    rows = [*synthetic, *read]
    measures = measures_of(model, [row.pair for row in rows])
    verdicts = torch.tensor([row.verdict for row in rows], device=model.device)
    is_synthetic = (torch.arange(len(rows), device=model.device) < len(synthetic)) & bool(read)
    weights = torch.where(is_synthetic, _SYNTHETIC_WEIGHT, 1.0)

    rater = model.rater.requires_grad_()
    rater.mean.copy_(measures.mean(0).half())
    rater.spread.copy_(measures.std(0, correction=0).clamp(min=0.1).half())
    shift = nn.Embedding.from_pretrained(measures.new_zeros(1, len(VERDICTS)), freeze=False)

    def loss(batch: Tensor) -> Tensor:
        logits = rater(measures[batch]) + is_synthetic[batch, None] * shift.weight
        misses = F.cross_entropy(logits, verdicts[batch], reduction="none") * weights[batch]
        size = sum(weight.square().sum() for weight in rater.parameters() if weight.dim() > 1)
        return misses.sum() / weights[batch].sum() + _DECAY * size / weights.sum()

    run.fit("checker", loss, lambda: [torch.arange(len(rows))], _STEPS, {rater: _RATE, shift: _RATE})
    rater.requires_grad_(False).half().float()


@torch.no_grad()
def measures_of(model: TransducerModel, pairs: Sequence[WordPair]) -> Tensor:
    found = torch.empty(len(pairs), MEASURES, device=model.device)
    for style in {pair.style for pair in pairs}:
        order = sorted(
            (at for at, pair in enumerate(pairs) if pair.style == style), key=lambda at: len(pairs[at].source)
        )
        for start in range(0, len(order), _AT_ONCE):
            rows = order[start : start + _AT_ONCE]
            sources, targets = [pairs[at].source for at in rows], [pairs[at].target for at in rows]
            found[rows] = measure(model, sources, targets, style)[0]
    return found
