"""Teaching a model of styles to edit as some pairs do. All that it had before stays frozen."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.models.config import TransducerConfig
from emb2emb_fast.models.scripts import NO_STEP, Scripts, WordTable, step_scores
from emb2emb_fast.models.styles import FillingModel, TransducerModel
from emb2emb_fast.models.transducer import CUES, DROP, WRITE, Sources
from emb2emb_fast.text.differences import changes_between
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.words import is_plain
from emb2emb_fast.training.faults import Spoiler
from emb2emb_fast.training.loop import Run

_SIZES = {"own_size": 32, "word_size": 112, "encoder_size": 88, "decoder_size": 112, "head_size": 192}
_MOST_WORDS = 2000
_EPOCHS, _LEAST_STEPS = 10, 300
_BATCH_STEPS = 1000
_RATE = 4e-3
_DROP_WEIGHT = 0.5
# Of the pairs, the shares that are also shown already done, and half done. They teach it to read each clause.
_DONE_SHARE, _HALF_DONE_SHARE = 0.1, 0.2
_READ_AT_ONCE = 256


class WordPair(NamedTuple):
    source: list[str]
    target: list[str]
    style: int


def with_transducer(base: FillingModel, pairs: Sequence[WordPair]) -> TransducerModel:
    """`base`'s own networks, and an untrained transducer in the place of any that it had."""
    sizes = TransducerConfig(" ".join(_own_words(pairs, base.vocabulary.words)), **_SIZES)
    components = msgspec.structs.replace(base.config.components, transducer=sizes)
    model = TransducerModel(
        msgspec.structs.replace(base.config, components=components), base.autoencoder, base.vocabulary
    )
    for name, network in base.named_children():
        if name not in ("transducer", "rater"):
            setattr(model, name, network.eval().requires_grad_(False))
    model.mean_offsets = base.mean_offsets
    return model.to(base.device)


def train_transducer(run: Run, model: TransducerModel, pairs: Sequence[WordPair], epochs: float | None) -> float:
    """Returns the passes that it made."""
    pairs = [*pairs, *_partly_done(pairs, model.vocabulary.words, random.Random(run.seed))]
    with torch.no_grad():
        table = WordTable(model, (side for pair in pairs for side in pair[:2]))
        sources = _read(table, pairs, model.device)
    scripts = table.scripts([pair.source for pair in pairs], [pair.target for pair in pairs])
    steps = (scripts.actions != NO_STEP).sum(1).cpu()

    def loss(rows: Tensor) -> Tensor:
        width, longest = int(sources.lengths[rows].max()), int(steps[rows].max())
        own = Sources(
            sources.words[rows, :width], sources.lengths[rows], sources.cues[rows, :width], sources.styles[rows]
        )
        script = Scripts._make(part[rows, :longest] for part in scripts)
        scores, drop_logits = step_scores(model, table.words, own, script)
        is_word = torch.arange(width, device=model.device) < own.lengths[:, None]
        goes = script.actions[(script.actions != WRITE) & (script.actions != NO_STEP)] == DROP
        misses = F.binary_cross_entropy_with_logits(drop_logits[is_word], goes.float(), reduction="sum")
        return (_DROP_WEIGHT * misses - scores.actions.sum() - scores.words.sum()) / steps[rows].sum()

    def batches() -> list[Tensor]:
        order = (steps + 2 * torch.rand(len(steps))).argsort()
        sizes = (steps[order].cumsum(0) // _BATCH_STEPS).unique_consecutive(return_counts=True)[1]
        groups = order.split(sizes.tolist())
        return [groups[at] for at in torch.randperm(len(groups)).tolist()]

    epochs = max(epochs or _EPOCHS, _LEAST_STEPS * min(_BATCH_STEPS / int(steps.sum()), 1))
    position = run.fit("editor", loss, batches, epochs, {model.transducer: _RATE})
    model.transducer.requires_grad_(False).half().float()
    return position.epochs


def _own_words(pairs: Sequence[WordPair], known: Frequencies) -> list[str]:
    """Those that the pairs' edits write most often."""
    written = Counter(
        form for source, target, _ in pairs for change in changes_between(source, target) for form in target[change.new]
    )
    return [form for form, _ in written.most_common() if is_plain(form) and form in known][:_MOST_WORDS]


def _partly_done(pairs: Sequence[WordPair], known: Frequencies, generator: random.Random) -> list[WordPair]:
    spoiler, more = Spoiler(known, [], generator), []
    for pair in (pair for pair in pairs if pair.source != pair.target):
        draw = generator.random()
        if draw < _DONE_SHARE:
            more.append(pair._replace(source=pair.target))
        elif draw < _DONE_SHARE + _HALF_DONE_SHARE and (half := spoiler.half_done(pair.source, pair.target)):
            more.append(pair._replace(source=half))
    return more


def _read(table: WordTable, pairs: Sequence[WordPair], device: torch.device) -> Sources:
    words = table.places([pair.source for pair in pairs])
    lengths = torch.tensor([len(pair.source) + 1 for pair in pairs], device=device)
    styles = torch.tensor([pair.style for pair in pairs], device=device)
    cues = torch.zeros(*words.shape, CUES, device=device)
    by_length = lengths.argsort(stable=True)
    for style in styles.unique().tolist():
        for rows in by_length[styles[by_length] == style].split(_READ_AT_ONCE):
            own = table.read([pairs[row].source for row in rows.tolist()], style).sources.cues
            cues[rows, : own.shape[1]] = own
    return Sources(words, lengths, cues, styles)
