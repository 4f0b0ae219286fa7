"""A whole run that teaches a small model of styles from pairs: a transducer, a rater and the verdict."""

import hashlib
import os
import random
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.config import CheckerConfig, MethodConfig
from emb2emb_fast.models.rater import Rater
from emb2emb_fast.models.storage import load_model, save_model
from emb2emb_fast.models.styles import FillingModel, TransducerModel
from emb2emb_fast.rewriting.checkers.rated import RatedSettings
from emb2emb_fast.rewriting.editors.transduce import TransduceSettings
from emb2emb_fast.rewriting.parts import stored
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.frames import Frame
from emb2emb_fast.text.passages import Reader
from emb2emb_fast.text.rules import MAX_PASSAGE_WORDS
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.pair_verdict import give_verdict
from emb2emb_fast.training.pairs import Judgment, Pair, read_judgments, read_pairs
from emb2emb_fast.training.rater import Rated, spoiled, train_rater
from emb2emb_fast.training.transducer import WordPair, train_transducer, with_transducer
from emb2emb_fast.training.workspace import workspace

_SHARES = {"editor": 90, "checker": 4, "verdict": 4, "saving": 2}
_MOST_HELD_OUT = 600
_CHECKED = 6
_INHERITED = "sentences", "reconstruction_bleu", "critic_accuracy", "classifier_accuracy"


class Course(NamedTuple):
    base: FillingModel
    pairs: list[Pair]
    judgments: list[Judgment]
    epochs: float | None
    only_checker: bool


def read_course(
    autoencoder: object,
    columns: Sequence[Iterable[str]],
    readings: PathLike | Frame | None,
    epochs: float | None,
    only_checker: bool,
    refused: Mapping[str, bool],
) -> Course:
    """`refused` says of each setting that this run has no use for whether it was given."""
    if given := [name for name, is_given in refused.items() if is_given]:
        raise InputError(f"pairs with styles teach a model that exists, which does not take {given[0]}")
    base = load_model(autoencoder) if isinstance(autoencoder, str | os.PathLike) else None
    if not isinstance(base, FillingModel) or len(base.config.aspects) > 1:
        raise InputError(
            'pairs with styles need autoencoder="pretrained", or else a small model of those styles to teach:'
            ' "bundled", or a folder that was trained on STYLE=FILE with the default recipe'
        )
    if only_checker and not isinstance(base, TransducerModel):
        raise InputError("to train only a checker, give the folder of a model that pairs have taught")
    pairs, styles = read_pairs(columns, base.styles)
    return Course(base, pairs, [] if readings is None else read_judgments(readings, styles), epochs, only_checker)


def teach(run: Run, course: Course, device: torch.device, out: Path | None, overwrite: bool) -> Rewriter:
    with workspace(out, _identity(course, run.seed), overwrite) as run.folder:
        model = _taught(run, course, device)
        if out is not None:
            save_model(model, out)
    return Rewriter(model)


def _identity(course: Course, seed: int) -> str:
    """What a checkpoint must have been made with."""
    digest = hashlib.sha256(repr((course.pairs, course.judgments, course.only_checker, seed)).encode())
    for weight in course.base.parameters():
        digest.update(weight.numpy(force=True).tobytes())
    return digest.hexdigest()


def _taught(run: Run, course: Course, device: torch.device) -> TransducerModel:
    run.plan({name: share for name, share in _SHARES.items() if name != "editor" or not course.only_checker})
    base = course.base.to(device)
    forms = Reader(base.config.text, base.vocabulary.words).forms

    def in_words(pair: Pair) -> WordPair:
        return WordPair(forms(pair.source), forms(pair.target), pair.style)

    trained, held = _split(_usable({pair: in_words(pair) for pair in course.pairs}), run.seed)
    run.reseed("model")
    if course.only_checker and isinstance(base, TransducerModel):
        model, record = base, {name: base.config.training.get(name) for name in ("pairs", "epochs")}
        model.rater = Rater().to(device)
    else:
        model = with_transducer(base, list(trained.values()))
        epochs = train_transducer(run, model, list(trained.values()), course.epochs)
        record = {"pairs": len(trained), "epochs": round(epochs, 2)}

    judged = (Rated(in_words(Pair(*judgment[:3])), judgment.verdict) for judgment in course.judgments)
    read = [row for row in judged if row.pair.source != row.pair.target and _is_short(row.pair)]
    train_rater(run, model, spoiled(model, list(held.values()), run.seed), read)
    model.eval()
    auto = MethodConfig("transduce", stored(TransduceSettings()), _CHECKED)
    model.config.methods = model.config.methods | {"auto": auto}
    model.config.checker = CheckerConfig("rated", stored(RatedSettings(knows_readers=bool(read))))

    inherited = {name: value for name, value in base.config.training.items() if name in _INHERITED}
    record |= {"readings": len(read), "seed": run.seed} | give_verdict(run, model, list(trained), list(held))
    model.config.training = inherited | record | {"minutes": round(run.clock() / 60, 1)}
    model.config = run.ranks.agree(model.config)
    return model


def _is_short(pair: WordPair) -> bool:
    return max(len(pair.source), len(pair.target)) <= MAX_PASSAGE_WORDS


def _usable(pairs: dict[Pair, WordPair]) -> dict[Pair, WordPair]:
    kept = {pair: words for pair, words in pairs.items() if _is_short(words)}
    if too_long := len(pairs) - len(kept):
        message = f"{too_long:,} pair(s) have a side of more than {MAX_PASSAGE_WORDS} words, and are left out"
        warnings.warn(message, stacklevel=2)
    return kept


def _split(pairs: dict[Pair, WordPair], seed: int) -> tuple[dict[Pair, WordPair], dict[Pair, WordPair]]:
    """Those to train on, and some to hold out, whose sources stand on neither side of a pair that is trained on."""
    edits = [pair for pair, words in pairs.items() if words.source != words.target]
    held = random.Random(seed).sample(edits, min(len(edits), max(min(len(edits) // 20, _MOST_HELD_OUT), 1)))
    hidden = {pair.source for pair in held}
    trained = {pair: words for pair, words in pairs.items() if hidden.isdisjoint(pair[:2])}
    if not any(words.source != words.target for words in trained.values()):
        raise InputError("too few pairs have a target that differs from its source, so there is nothing to learn")
    return trained, {pair: pairs[pair] for pair in held}
