"""Each kind of teacher, as a writer and the judge of its answers."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch

from emb2emb_fast.errors import InputError
from emb2emb_fast.models import hub
from emb2emb_fast.models.folder import CONFIG, SHIPPED, holds_model
from emb2emb_fast.rewriting.checkers.clauses import STYLE_MISSED
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.limits import check_texts
from emb2emb_fast.text.names import fold
from emb2emb_fast.text.words import has_letters
from emb2emb_fast.training.teacher.classifier import StyleClassifier
from emb2emb_fast.training.teacher.language_model import LanguageModel
from emb2emb_fast.training.teacher.prompts import Example
from emb2emb_fast.training.teacher.protocols import Answer, Judge, Writer
from emb2emb_fast.training.teacher.sentences import Sentences

Function = Callable[[list[str], str], Iterable[str | None]]
Teacher = PathLike | Rewriter | Function

_CLASSIFIER_TEXTS = 40_000  # of all styles together


def describe(teacher: Teacher) -> str:
    """For the model's card, which may be published, and so shows no path."""
    if isinstance(teacher, str | os.PathLike):
        return str(teacher) if hub.is_hub_name(teacher) else Path(teacher).resolve().name
    if isinstance(teacher, Rewriter):
        return "an emb2emb model"
    if not callable(teacher):
        raise InputError(f"a teacher is a model's name or folder, a Rewriter or a function, got {teacher!r}")
    return "a function"


def engage(
    teacher: Teacher, sentences: Sentences, examples: Sequence[Example], device: torch.device
) -> tuple[Writer, Judge]:
    if isinstance(teacher, str | os.PathLike) and _is_our_own(teacher):
        teacher = Rewriter.load(teacher, device)
    if isinstance(teacher, Rewriter):
        own = _OwnModel(teacher, sentences.styles)
        return own.write, own.judge
    if isinstance(teacher, str | os.PathLike):
        _check_names(sentences.styles, examples)
        writer: Writer = LanguageModel(str(teacher), examples, device)
    else:
        writer = _calling(teacher)
    return writer, StyleClassifier(sentences.sample(_CLASSIFIER_TEXTS // len(sentences.styles)), sentences.rules)


class _OwnModel:
    """An emb2emb model, whose checker is the judge."""

    def __init__(self, rewriter: Rewriter, styles: Sequence[str]) -> None:
        if unknown := [style for style in styles if fold(style) not in map(fold, rewriter.styles)]:
            known = f"its own are {', '.join(rewriter.styles)}" if rewriter.styles else "it has no named styles"
            raise InputError(f"the teacher cannot write the style {unknown[0]!r}: {known}")
        self._rewriter = rewriter

    def write(self, texts: list[str], style: str) -> list[Answer]:
        results = self._rewriter.search(texts, style)
        return [Answer(own.text, None if own.success else own.reason or STYLE_MISSED) for own in results]

    def judge(self, texts: Sequence[str], styles: Sequence[str]) -> list[str | None]:
        """A text has a style if the model is content to leave it as it is."""
        results = self._rewriter.search(texts, to_each=styles)
        return [None if own.success and not own.edits else STYLE_MISSED for own in results]


def _calling(function: Function) -> Writer:
    def write(texts: list[str], style: str) -> list[Answer]:
        given = function(texts.copy(), style)
        answers = check_texts(given, "the teacher's answers", missing_as_blank=True)  # type: ignore[arg-type]
        if len(answers) != len(texts):
            raise InputError(f"the teacher gave {len(answers)} answer(s) to {len(texts)} texts; give None for a gap")
        return [Answer(text) for text in answers]

    return write


def _is_our_own(name: PathLike) -> bool:
    if hub.is_hub_name(name):
        return holds_model(hub.download(str(name), [CONFIG]))
    if name in SHIPPED:
        return True
    if not Path(name).is_dir():
        raise InputError(f"the teacher {name} is no folder, and no name on the Hub, which reads owner/name")
    return holds_model(Path(name))


def _check_names(styles: Sequence[str], examples: Sequence[Example]) -> None:
    for style in styles:
        if not has_letters(style) and all(example.style != style for example in examples):
            raise InputError(f"the name {style!r} tells a teacher nothing; name each style in words, or give pairs")
