"""The teacher's stage of a run: ask, keep the whole flips, and save them as they come."""

import gc
import hashlib
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from tqdm import tqdm

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.checks import check_count
from emb2emb_fast.training.examples import Examples
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.teacher.flips import checked
from emb2emb_fast.training.teacher.ledger import Ledger, Progress
from emb2emb_fast.training.teacher.prompts import Example
from emb2emb_fast.training.teacher.protocols import Answer
from emb2emb_fast.training.teacher.sentences import Batch, Sentences
from emb2emb_fast.training.teacher.teachers import Teacher, describe, engage
from emb2emb_fast.training.workspace import remove_stages

_DEFAULT_PAIRS, _MOST_PAIRS = 2500, 1_000_000
_SHARES = {"teacher": 0.6, "student": 0.4}
_LEAST_PAIRS = 50
_TRIAL, _LEAST_SHARE = 300, 0.03  # a teacher of whose first rewrites fewer are kept is asked no more
_SAVE_SECONDS = 5.0


@dataclass(frozen=True)
class Commission:
    teacher: Teacher
    sentences: Sentences
    wanted: int  # flips, each of which gives a pair in both directions

    @classmethod
    def of(cls, teacher: Teacher, examples: Examples, wanted: int | None, seed: int) -> "Commission":
        wanted = _DEFAULT_PAIRS if wanted is None else wanted
        check_count("teacher_pairs", wanted, _MOST_PAIRS)
        return cls(teacher, Sentences(examples, seed), wanted)

    @property
    def identity(self) -> str:
        return repr((describe(self.teacher), self.sentences.digest, self.sentences.styles))


def gather_pairs(
    run: Run, commission: Commission, examples: Sequence[Example], device: torch.device
) -> tuple[list[Example], dict[str, object]]:
    """The pairs, and a record of them that holds no text. `examples` are the user's own pairs."""
    ledger = Ledger(run.folder)
    progress = ledger.progress
    run.plan(_SHARES)
    end = run.clock() + run.allowance("teacher")
    run.count_as_spent(progress.seconds)
    if progress.trained_on is None:
        _ask(run, commission, examples, ledger, end, device)
        gc.collect()  # a language model's gigabytes
        _check_enough(commission, ledger, is_late=progress.seconds >= end)

    digest = hashlib.sha256(repr(ledger.pairs).encode()).hexdigest()
    if digest != progress.trained_on and run.folder is not None:  # the user may have mended them
        remove_stages(run.folder)
        progress.trained_on = digest
        ledger.save_progress()
    if run.progress:
        tqdm.write(f"{progress}" + (f"\nthe pairs are in {ledger.table}" if ledger.table else ""), sys.stderr)
    record = {"teacher": describe(commission.teacher), "teacher_asked": progress.asked, "teacher_kept": progress.kept}
    return ledger.pairs, record


def _ask(
    run: Run, commission: Commission, examples: Sequence[Example], ledger: Ledger, end: float, device: torch.device
) -> None:
    progress = ledger.progress

    def is_over() -> bool:
        return progress.kept >= commission.wanted or progress.seconds >= end or _is_hopeless(progress)

    if is_over():
        return
    write, judge = engage(commission.teacher, commission.sentences, examples, device)
    due = 0.0
    with tqdm(desc="teacher", total=commission.wanted, initial=progress.kept, disable=not run.progress) as bar:
        try:
            for batch in islice(commission.sentences.batches(judge), progress.batches, None):
                answers = write([sentence.text for sentence in batch.sentences], batch.target)
                _enter(ledger, batch, checked(batch, answers, judge))
                progress.seconds = run.clock()
                bar.update(min(progress.kept, commission.wanted) - bar.n)
                if is_over():
                    break
                if run.clock() > due:
                    ledger.save()
                    due = run.clock() + _SAVE_SECONDS
        finally:
            if progress.batches:
                ledger.save()


def _enter(ledger: Ledger, batch: Batch, answers: Iterable[Answer]) -> None:
    progress = ledger.progress
    for sentence, (text, objection) in zip(batch.sentences, answers, strict=True):
        if objection is None:
            ledger.add([Example(sentence.text, text, batch.target), Example(text, sentence.text, sentence.style)])
            progress.kept += 1
        else:
            progress.refused[objection] = progress.refused.get(objection, 0) + 1
    progress.batches += 1


def _is_hopeless(progress: Progress) -> bool:
    return progress.asked >= _TRIAL and progress.kept < _LEAST_SHARE * progress.asked


def _check_enough(commission: Commission, ledger: Ledger, is_late: bool) -> None:
    progress, least = ledger.progress, min(_LEAST_PAIRS, commission.wanted)
    if progress.kept < least:
        lack = f"training needs {least} whole flips"
    elif unseen := sorted(set(commission.sentences.styles) - {pair.style for pair in ledger.pairs}):
        lack = f"no pair has the style {unseen[0]!r}"
    else:
        return
    if progress.kept >= commission.wanted:
        advice = "Ask for more pairs, and it will go on"
    elif is_late and not _is_hopeless(progress):
        advice = "The teacher's time was up; give it more minutes, and it will go on"
    else:
        ledger.give_up()
        advice = "Give more sentences that clearly have their style"
        if 2 * progress.kept < progress.asked:
            advice += ", a stronger teacher, plainer names for the styles, or a few pairs as examples"
    raise InputError(f"{lack}, but the filter {progress}. {advice}")
