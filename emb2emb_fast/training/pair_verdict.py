"""The verdict of a run that learned from pairs, with or without their styles."""

import random
from collections.abc import Sequence
from dataclasses import replace

from emb2emb_fast.models.base import Model
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.pairs import Pair
from emb2emb_fast.training.verdict import HeldOut, assess

_JUDGE_TEXTS = 4000  # for each style


def give_verdict(
    run: Run, model: Model, trained: Sequence[Pair], held: Sequence[Pair], pretrained: bool = False
) -> dict[str, object]:
    """Announce it, and return its record. In a job of several processes only the leader does."""
    end = run.allowance("verdict") + run.clock()
    if not run.ranks.leads:
        return {}
    held_out = HeldOut([pair.source for pair in held], [pair.target for pair in held])
    if names := model.styles:
        edits = [pair for pair in trained if pair.source != pair.target]
        sample = random.Random(run.seed).sample(edits, min(len(edits), _JUDGE_TEXTS * len(names)))
        examples = {name: [pair.target for pair in sample if pair.style == at] for at, name in enumerate(names)}
        held_out = replace(held_out, styles=[names[pair.style] for pair in held], judged_by=[examples])
    assessment = assess(Rewriter(model), held_out, len(trained), end - run.clock(), pretrained)
    assessment.announce(run.progress)
    return assessment.record
