"""What a rater is told of a rewrite. A stored rater depends on each measure, and on their order.

Shapes: B rewrites. The values that are pooled have a column for each step, or for each word of one side.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.models.scripts import NO_STEP, Forms, Read, Scripts, WordTable, count_before, step_scores
from emb2emb_fast.models.styles import TransducerModel
from emb2emb_fast.models.transducer import COPY, DROP, WRITE, Sources

_NEUTRAL_LOGIT = 1.5


def measure(
    model: TransducerModel, sources: Sequence[Forms], rewrites: Sequence[Forms], style: int
) -> tuple[Tensor, Tensor]:
    """The measures [B, MEASURES] of each rewrite, and the text classifier's log-odds [B] that it has the style."""
    table = WordTable(model, [*sources, *rewrites])
    distinct = {forms: row for row, forms in enumerate(dict.fromkeys(map(tuple, sources)))}
    rows = torch.tensor([distinct[tuple(forms)] for forms in sources], device=model.device)
    once = table.read(list(distinct), style)
    old = Read(Sources._make(part[rows] for part in once.sources), once.fluency[rows], once.logits[rows])
    new, scripts = table.read(rewrites, style), table.scripts(sources, rewrites)
    measures = [
        *_of_steps(model, table, old, scripts),
        *_of_style_left(model, table, new),
        *_of_fluency(table, old, new, scripts),
        *_of_content(table, scripts, style),
        old.logits,
        new.logits,
        old.sources.lengths.log(),
    ]
    return torch.stack([own.float() for own in measures], 1), new.logits


def drop_logits(model: TransducerModel, table: WordTable, read: Read) -> Tensor:
    """[B, T]: the log-odds that the pairs would drop each word; -inf for padding."""
    logits = model.transducer.encode(table.words, read.sources).drop_logits
    return logits.masked_fill(~_is_word(read), -torch.inf)


def _of_steps(model: TransducerModel, table: WordTable, old: Read, scripts: Scripts) -> list[Tensor]:
    """How like the pairs' edits these are, and whether the right words went."""
    scores, logits = step_scores(model, table.words, old.sources, scripts)
    copies, drops, writes = (scripts.actions == action for action in (COPY, DROP, WRITE))
    must_go = logits.gather(1, count_before(copies | drops).clamp(max=logits.shape[1] - 1))
    return [
        _cost(scores.actions, copies),
        _cost(scores.actions, drops | writes),
        _cost(scores.words, writes),
        scores.actions.amin(1),
        scores.words.amin(1),
        _most(must_go, copies, -8),
        _most(must_go, drops, -8),
        _most(-must_go, drops, -8),
        (~copies[:, :-1] & copies[:, 1:]).sum(1),
        drops.sum(1).log1p(),
        writes.sum(1).log1p(),
    ]


def _of_style_left(model: TransducerModel, table: WordTable, new: Read) -> list[Tensor]:
    """The word that leans furthest against the target: for the transducer, and by each of the first three cues."""
    logits, is_word = drop_logits(model, table, new), _is_word(new)
    against = [_most(-cue, is_word, -8) for cue in new.sources.cues.unbind(2)[:3]]
    return [logits.amax(1), F.softplus(logits).sum(1).log1p(), *against]


def _of_fluency(table: WordTable, old: Read, new: Read, scripts: Scripts) -> list[Tensor]:
    """A word's fit is how much likelier it is in its place than anywhere."""
    old_fit, new_fit = (
        (read.fluency + 4 * table.rarity[read.sources.words] + 8) * _is_word(read) for read in (old, new)
    )
    places = count_before(scripts.actions != DROP).clamp(max=new_fit.shape[1] - 1)
    fit = new_fit.gather(1, places)
    is_edit = (scripts.actions == DROP) | (scripts.actions == WRITE)
    follows_edit = (scripts.actions == COPY) & F.pad(is_edit[:, :-1], (1, 0))
    return [
        (new.fluency.sum(1) - old.fluency.sum(1)).asinh(),
        (new_fit.sum(1) - old_fit.sum(1)).asinh(),
        old_fit.sum(1) / old.sources.lengths,
        _most(-fit, scripts.actions == WRITE, -6),
        _most(-fit, follows_edit, -6),
    ]


def _of_content(table: WordTable, scripts: Scripts, style: int) -> list[Tensor]:
    """The words that went and came: those that have a style, those that have none, and those that say a thing twice."""
    drops, writes = scripts.actions == DROP, scripts.actions == WRITE
    odds = table.odds[scripts.taken, style]
    rarity = (table.rarity[scripts.taken] + 1).relu()
    content = rarity * (odds.abs() < _NEUTRAL_LOGIT)
    stays = (scripts.actions != DROP) & (scripts.actions != NO_STEP)
    is_repeated = ((scripts.taken[:, :, None] == scripts.taken[:, None]) & stays[:, None]).sum(2) > 1
    return [
        (content * drops).sum(1),
        (content * writes).sum(1),
        _most(-odds, drops, 0),
        _most(odds, writes, 0),
        _most(rarity, writes & is_repeated, 0),
        (drops & (table.words.own[scripts.taken] == 0)).sum(1),
    ]


def _is_word(read: Read) -> Tensor:
    lengths = read.sources.lengths
    return torch.arange(read.fluency.shape[1], device=lengths.device) < lengths[:, None]


def _cost(scores: Tensor, among: Tensor) -> Tensor:
    return (0.1 - (scores * among).sum(1)).log()


def _most(values: Tensor, among: Tensor, floor: float) -> Tensor:
    return values.masked_fill(~among, floor).amax(1).clamp(min=floor)
