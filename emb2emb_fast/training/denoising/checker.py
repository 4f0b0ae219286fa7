"""Training the checker, on the pairs, on faults made of them and on a reader's verdicts; and calibrating it."""

import zlib
from collections.abc import Container, Sequence
from typing import NamedTuple

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.autoencoders.denoiser.module import Tokens
from emb2emb_fast.models.checker_network import raw_quality_logit
from emb2emb_fast.models.config import OK, STYLE
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.text.differences import changes_between
from emb2emb_fast.training.denoising.lessons import Lesson, Lessons, batches_by_length
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.pairs import Judgment

_RATE = 1.5e-3
_BATCH = 48
_NO_VERDICT = -100
_ENOUGH_FAULTS, _MOST_VARIANTS = 12_000, 4
_MOST_REPEATS = 3  # of the readings, in each epoch
_HELD_OUT = 6  # one source's readings in so many are kept for the calibration
_LEAST_TO_CALIBRATE = 30
_TOKEN_WEIGHT = 2.0


class Case(NamedTuple):
    source: Tokens
    rewrite: Tokens
    style: int
    verdict: int
    target: Tokens | None = None  # a right rewrite, if one is known


def train_checker(
    run: Run, model: DenoisingModel, lessons: Lessons, held_out: Lessons, judgments: Sequence[Judgment], epochs: float
) -> dict[str, object]:
    """Returns a record of the calibration."""
    read, held_read = _split(model, judgments)
    variants = min(max(_ENOUGH_FAULTS // len(lessons.edits), 1), _MOST_VARIANTS)
    # A row is a case, or a lesson with the number of the fault to make of it when its turn comes.
    rows: list[Case | tuple[Lesson, int]] = [_right(lesson) for lesson in lessons.all]
    rows += [_right(lesson) for lesson in lessons.edits] * (variants - 1)
    rows += [(lesson, variant) for lesson in lessons.edits for variant in range(variants)]
    rows += read * min(max(len(rows) // (2 * len(read) + 1), 1), _MOST_REPEATS)
    lengths = torch.tensor([len(row.source if isinstance(row, Case) else row[0].source) for row in rows])
    # A neutral text may come both as needing no edit and with the edit to make if one is asked for all the same.
    right_already = {(lesson.source, lesson.style) for lesson in lessons.all if lesson.source == lesson.target}

    def loss(batch: Tensor) -> Tensor:
        chosen = [rows[at] for at in batch.tolist()]
        cases = [row if isinstance(row, Case) else _faulty(lessons, *row) for row in chosen]
        return _loss(model, cases, right_already)

    run.fit("checker", loss, lambda: batches_by_length(lengths, _BATCH), epochs / variants, {model.checker: _RATE})
    if len(held_read) >= _LEAST_TO_CALIBRATE:
        return {"calibrated_on": "readings"} | _calibrate(model, held_read)
    made = [case for lesson in held_out.edits for case in (_right(lesson), _faulty(held_out, lesson, 0))]
    return {"calibrated_on": "synthetic faults"} | _calibrate(model, made)


def _split(model: DenoisingModel, judgments: Sequence[Judgment]) -> tuple[list[Case], list[Case]]:
    """The readings to train on, and those to calibrate on. An unchanged text needs no network to judge it."""
    sources = model.tokens_of([judgment.source for judgment in judgments])
    rewrites = model.tokens_of([judgment.rewrite for judgment in judgments])
    parts: tuple[list[Case], list[Case]] = [], []
    for source, rewrite, judgment in zip(sources, rewrites, judgments, strict=True):
        if source != rewrite:
            is_held = zlib.crc32(repr(source).encode()) % _HELD_OUT == 0
            parts[is_held].append(Case(source, rewrite, judgment.style, judgment.verdict))
    return parts


def _right(lesson: Lesson) -> Case:
    verdict = _NO_VERDICT if lesson.source == lesson.target else OK
    return Case(lesson.source, lesson.target, lesson.style, verdict, lesson.target)


def _faulty(lessons: Lessons, lesson: Lesson, variant: int) -> Case:
    found = lessons.spoiled(lesson, variant)
    if found is None or found[0] in (lesson.source, lesson.target):
        return _right(lesson)
    return Case(lesson.source, found[0], lesson.style, found[1], lesson.target)


def _loss(model: DenoisingModel, cases: Sequence[Case], right_already: Container[tuple[Tokens, int]]) -> Tensor:
    """Of the verdicts; and where that is known, of whether each text and each token needs an edit."""
    read, logits = model.judge([(case.source, case.rewrite) for case in cases], [case.style for case in cases])
    styles = torch.tensor([case.style for case in cases], device=model.device).repeat_interleave(2)[:, None]
    verdicts = torch.tensor([case.verdict for case in cases], device=model.device)

    text_needs: list[float] = []
    token_needs: list[float] = []
    for case in cases:
        shows_style = case.verdict in (OK, STYLE)
        text_needs.append(torch.nan if case.target is None else (case.source, case.style) not in right_already)
        text_needs.append(case.verdict == STYLE if shows_style else torch.nan)
        token_needs += _departures(model, case.source, case.target)
        token_needs += _departures(model, case.rewrite, case.target if shows_style else None)
    verdict_loss = F.cross_entropy(logits, verdicts, ignore_index=_NO_VERDICT, reduction="sum") / len(cases)
    text_loss = _where_known(read.logits.gather(1, styles), text_needs)
    token_loss = _where_known(read.token_logits.gather(1, styles[read.layout.rows]), token_needs)
    return verdict_loss + text_loss + _TOKEN_WEIGHT * token_loss


def _departures(model: DenoisingModel, text: Tokens, target: Tokens | None) -> list[float]:
    """For each vector of the text's latent, whether its token goes or something is put before it."""
    before, length = len(model.autoencoder.before), model.autoencoder.latent_length(text)
    if target is None:
        return [torch.nan] * length
    places = {at for old, _ in changes_between(text, target) for at in range(old.start, max(old.stop, old.start + 1))}
    return [float(at - before in places) for at in range(length)]


def _where_known(logits: Tensor, wanted: Sequence[float]) -> Tensor:
    """The mean binary cross-entropy of logits [N, 1] with those of `wanted` that are not NaN."""
    labels = logits.new_tensor(wanted)
    losses = F.binary_cross_entropy_with_logits(logits[:, 0], labels.nan_to_num(), reduction="none")
    return (losses * ~labels.isnan()).sum() / (~labels.isnan()).sum().clamp(min=1)


@torch.no_grad()
def _calibrate(model: DenoisingModel, cases: Sequence[Case]) -> dict[str, object]:
    """Platt's scaling."""
    accepted = [case.verdict == OK for case in cases]
    model.checker.calibration.copy_(torch.tensor([1.0, 0.0]))
    if len(set(accepted)) < 2:
        return {"calibration_cases": 0}
    batches = [cases[at : at + _BATCH] for at in range(0, len(cases), _BATCH)]
    logits = [model.judge([case[:2] for case in batch], [case.style for case in batch])[1] for batch in batches]
    raw = raw_quality_logit(torch.cat(logits))[:, None].numpy(force=True)
    line = LogisticRegression().fit(raw, accepted)
    model.checker.calibration.copy_(torch.tensor([max(line.coef_.item(), 0.0), line.intercept_.item()]))
    return {"calibration_cases": len(cases), "checker_agreement": round(100 * line.score(raw, accepted), 1)}
