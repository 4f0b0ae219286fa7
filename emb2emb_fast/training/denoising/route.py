"""From what `train` was given to a saved task on a denoiser: straight from pairs, or through a teacher."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from emb2emb_fast.autoencoders.denoiser.source import load_network
from emb2emb_fast.errors import InputError
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.models.storage import save_model
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.frames import Frame
from emb2emb_fast.text.styles import find_style
from emb2emb_fast.training.denoising.pipeline import Start, Task, identity, read_task, train_task
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.pairs import Pair, read_judgments, read_pairs
from emb2emb_fast.training.teacher.pipeline import Commission, gather_pairs
from emb2emb_fast.training.teacher.prompts import Example
from emb2emb_fast.training.workspace import workspace


class Given(NamedTuple):
    """As `train` takes them."""

    pairs: Sequence[Iterable[str]] | None
    readings: PathLike | Frame | None
    language: str | None
    epochs: float | None
    only_checker: bool


def train_on_denoiser(
    run: Run,
    start: Start,
    given: Given,
    commission: Commission | None,
    device: torch.device,
    out: Path | None,
    overwrite: bool,
) -> Rewriter:
    if commission is None:
        task = read_task(start, *given)
        digest = identity(start, task, run.seed)
    else:
        task = _task_for_a_teacher(run, start, given, commission.sentences.styles)
        digest = hashlib.sha256((identity(start, task, run.seed) + commission.identity).encode()).hexdigest()

    with workspace(out, digest, overwrite) as run.folder:
        record: dict[str, object] = {}
        if commission is not None:
            task, record = _with_the_teachers_pairs(run, task, commission, device)
        model = train_task(run, start, task, device)
        model.config.training |= record
        if out is not None:
            save_model(model, out)
    return Rewriter(model)


def _task_for_a_teacher(run: Run, start: Start, given: Given, styles: list[str]) -> Task:
    """All that can be refused is refused now, before the teacher has taken its time."""
    if run.ranks.count > 1:
        raise InputError("a teacher works in one process; make its pairs without torchrun, and then train on those")
    if given.only_checker:
        raise InputError("to train only a checker, give pairs and no teacher")
    if isinstance(start, DenoisingModel):
        if sorted(map(str.casefold, styles)) != sorted(map(str.casefold, start.styles)):
            raise InputError(f"to train this model further, give its own styles: {', '.join(start.styles) or 'none'}")
        styles = list(start.styles)
        start.load_base()
    else:
        load_network(*start)
    pairs, named = ([], styles) if given.pairs is None else read_pairs(given.pairs, styles)
    if not named:
        raise InputError("beside a teacher, pairs must name the style of each target (--pair-styles)")
    judgments = [] if given.readings is None else read_judgments(given.readings, styles)
    return Task(pairs, styles, judgments, given.language, given.epochs)


def _with_the_teachers_pairs(
    run: Run, task: Task, commission: Commission, device: torch.device
) -> tuple[Task, dict[str, object]]:
    examples = [Example(pair.source, pair.target, task.styles[pair.style]) for pair in task.pairs]
    written, record = gather_pairs(run, commission, examples, device)
    try:
        pairs = [Pair(source, target, find_style(style, task.styles)) for source, target, style in written]
    except InputError as error:
        raise InputError(f"in the table of the teacher's pairs: {error}") from error
    return task._replace(pairs=[*task.pairs, *pairs]), record
