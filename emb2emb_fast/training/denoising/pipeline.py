"""A whole run on a pretrained denoiser: the editor, the checker and the verdict."""

import hashlib
import os
import random
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from emb2emb_fast.autoencoders.denoiser.module import Denoiser
from emb2emb_fast.autoencoders.denoiser.source import pinned
from emb2emb_fast.errors import InputError
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.models.folder import find_folder, holds_model
from emb2emb_fast.models.storage import load_model, stored_kind
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.frames import Frame
from emb2emb_fast.text.rules import MAX_PASSAGE_WORDS
from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training.denoising.assembly import add_words, extend_shortlist, new_model
from emb2emb_fast.training.denoising.checker import train_checker
from emb2emb_fast.training.denoising.editor import train_editor
from emb2emb_fast.training.denoising.lessons import Lessons
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.pair_verdict import give_verdict
from emb2emb_fast.training.pairs import Judgment, Pair, read_judgments, read_pairs
from emb2emb_fast.training.verdict import MOST_TEXTS

PRETRAINED = "pretrained"

Start = tuple[str, str | None] | DenoisingModel  # a base's name and revision, or a model that is trained further

_SHARES = {"editor": 0.68, "checker": 0.26, "verdict": 0.06}
_REMEMBERED_BYTES = 3 << 30
_SEEN = 18_000  # a small corpus is read often enough to come to about so many pairs
_LEAST_EPOCHS, _MOST_EPOCHS = 3, 15


class Task(NamedTuple):
    pairs: list[Pair]
    styles: list[str]
    judgments: list[Judgment]
    language: str | None = None
    epochs: float | None = None
    only_checker: bool = False


def find_start(autoencoder: object) -> Start | None:
    """For "pretrained", "pretrained:BASE" or a model that was trained so. None for any other autoencoder."""
    if isinstance(autoencoder, Denoiser):
        raise InputError('to train on a denoiser, give autoencoder="pretrained", or the folder of a model on it')
    if not isinstance(autoencoder, str | os.PathLike):
        return None
    kind, _, base = str(autoencoder).partition(":")
    if isinstance(autoencoder, str) and kind == PRETRAINED and not holds_model(Path(autoencoder)):
        return pinned(base)
    if kind == "hf" or stored_kind(folder := find_folder(autoencoder)) != "denoising":
        return None
    model = load_model(folder)
    return model if isinstance(model, DenoisingModel) else None


def refuse(settings: Mapping[str, bool]) -> None:
    """The first of these that was given."""
    for name, is_given in settings.items():
        if is_given:
            raise InputError(f"a pretrained denoiser learns from pairs alone, and does not take {name}")


def read_task(
    start: Start,
    columns: Sequence[Iterable[str]] | None,
    readings: PathLike | Frame | None,
    language: str | None,
    epochs: float | None,
    only_checker: bool,
) -> Task:
    if columns is None:
        raise InputError("a pretrained denoiser needs pairs")
    known = start.styles if isinstance(start, DenoisingModel) else None
    if known is None and only_checker:
        raise InputError("to train only a checker, give the folder of a trained model as the autoencoder")
    pairs, styles = read_pairs(columns, known or ())
    if known is not None and styles != known:
        wanted = f"must name each target's style: {', '.join(known)}" if known else "cannot name styles"
        raise InputError(f"to train this model further, the pairs {wanted}")
    judgments = [] if readings is None else read_judgments(readings, styles)
    return Task(pairs, styles, judgments, language, epochs, only_checker)


def identity(start: Start, task: Task, seed: int) -> str:
    """What a checkpoint must have been made with."""
    digest = hashlib.sha256(repr((task._replace(epochs=None), seed)).encode())
    if isinstance(start, DenoisingModel):
        for weight in start.parameters():
            digest.update(weight.numpy(force=True).tobytes())
    else:
        digest.update(repr(start).encode())
    return digest.hexdigest()


def train_task(run: Run, start: Start, task: Task, device: torch.device) -> DenoisingModel:
    run.plan({name: share for name, share in _SHARES.items() if name != "editor" or not task.only_checker})
    pairs, held_pairs = _split(_short_enough(task.pairs), run.seed)
    run.reseed("model")
    model = start if isinstance(start, DenoisingModel) else new_model(start, pairs, task.styles, task.language)
    model.to(device).requires_grad_(True)
    lessons, held_out = Lessons(model, pairs, run.seed), Lessons(model, held_pairs, run.seed)
    if not lessons.edits:
        raise InputError("no pair's target differs from its source, so there is nothing to learn")
    epochs = task.epochs or min(max(_SEEN / len(lessons.edits), _LEAST_EPOCHS), _MOST_EPOCHS)
    usual_bytes, model.autoencoder.remembered_bytes = model.autoencoder.remembered_bytes, _REMEMBERED_BYTES

    record: dict[str, object] = {"pairs": len(pairs), "readings": len(task.judgments), "seed": run.seed}
    if model is start:
        add_words(model, pairs)
    else:
        sample = model.autoencoder.latents([lesson.source for lesson in lessons.edits[:64]])
        model.mapping.spread.copy_(torch.cat(sample).float().std())
    if not task.only_checker:
        extend_shortlist(model, lessons.edits)
        record["epochs"] = round(train_editor(run, model, lessons, epochs), 2)
    record |= train_checker(run, model, lessons, held_out, task.judgments, epochs)
    model.autoencoder.remembered_bytes = usual_bytes
    model.half().float().eval().requires_grad_(False)  # a folder stores weights that lose nothing so in half the room

    record |= give_verdict(run, model, pairs, held_pairs, pretrained=True)
    model.config.training = record | {"minutes": round(run.clock() / 60, 1)}
    return model


def _short_enough(pairs: Sequence[Pair]) -> list[Pair]:
    kept = [pair for pair in pairs if max(len(word_forms(text)) for text in pair[:2]) <= MAX_PASSAGE_WORDS]
    if not kept:
        raise InputError(f"every pair has a side of more than {MAX_PASSAGE_WORDS} words; cut them into sentences")
    if too_long := len(pairs) - len(kept):
        message = f"{too_long:,} pair(s) have a side of more than {MAX_PASSAGE_WORDS} words, and are left out"
        warnings.warn(message, stacklevel=2)
    return kept


def _split(pairs: Sequence[Pair], seed: int) -> tuple[list[Pair], list[Pair]]:
    """Those to train on, and some to hold out. No text of these is trained on, in whichever pair it stands."""
    edits = [pair for pair in pairs if pair.source != pair.target]
    held = random.Random(seed).sample(edits, min(len(edits) // 12, MOST_TEXTS))
    hidden = {pair.source for pair in held}
    return [pair for pair in pairs if pair.source not in hidden and pair.target not in hidden], held
