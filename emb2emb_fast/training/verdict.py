"""The end of every run: how the model rewrites held-out text, beside copying it, and whether that is good enough.

It uses the Rewriter as its user will. Style is judged by a classifier that had no part in training or rewriting.
"""

import math
import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import mean

from tqdm import tqdm

from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.bleu import bleu
from emb2emb_fast.evaluation.judges import NgramJudge
from emb2emb_fast.evaluation.sari import pooled_additions, pooled_statistics
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.words import word_forms

MOST_TEXTS = 300
_LEAST_TEXTS = 10
_CHUNK = 25
_SAMPLES = 5
_LEAST_BLEU_GAIN = 0.1  # of the way from copying's score to 100
_LEAST_ACCURACY_GAIN = 0.5
_LEAST_SELF_BLEU = 30
_LEAST_SHARE_OF_COPY = 0.75  # of its BLEU against the targets, where accuracy makes up for the rest
_LEAST_ADDITIONS, _NEAR_COPY = 10, 0.9  # where a text has many right rewrites, copying scores as well as any
_LEAST_RECONSTRUCTION = 50  # below it, edits go in without grammar, which no judge of style notices
_ENOUGH_EXAMPLES = 2000

Scores = dict[str, float]
StyleExamples = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class HeldOut:
    """Texts that training never saw, in random order."""

    sources: Sequence[str]
    targets: Sequence[str] | None = None  # what each should become
    styles: Sequence[str] | None = None  # the style that each is sent to
    judged_by: Sequence[StyleExamples] = ()  # for each aspect, training texts of its styles, which teach the judge


@dataclass(frozen=True)
class Assessment:
    scores: Scores
    samples: list[tuple[str, str]]  # sources and their rewrites
    passed: bool
    verdict: str

    @property
    def record(self) -> dict[str, object]:
        """For the config. A folder may be shared, so it holds none of the samples, which are its owner's text."""
        return {**self.scores, "passed": self.passed, "verdict": self.verdict}

    def announce(self, progress: bool) -> None:
        """Print it all; or without `progress`, only warn of a failure."""
        if progress:
            tqdm.write(str(self), sys.stderr)
        elif not self.passed:
            warnings.warn(f"training's verdict: {self.verdict}", stacklevel=3)

    def __str__(self) -> str:
        lines = [f"on {self.scores['held_out']} held-out texts:"]
        for name, label in ("bleu", "BLEU against the targets"), ("accuracy", "in the target style, %"):
            if name in self.scores:
                lines.append(f"  {label}: {self.scores[name]:.1f} (copying: {self.scores[f'copy_{name}']:.1f})")
        if "self_bleu" in self.scores:
            lines.append(f"  BLEU against the sources: {self.scores['self_bleu']:.1f} (copying: 100)")
        if "additions" in self.scores:
            lines.append(f"  F1 of what it adds, against the targets: {self.scores['additions']:.1f} (copying: 0)")
        for source, text in self.samples:
            lines += [f"  - {_on_one_line(source)}", f"  + {_on_one_line(text)}"]
        return "\n".join([*lines, f"verdict: {self.verdict}"])


def assess(
    rewriter: Rewriter, held_out: HeldOut, examples: int, seconds: float = math.inf, pretrained: bool = False
) -> Assessment:
    """Rewrite as many of the texts as `seconds` allow, but at least 25 and at most 300, and judge the results.

    The advice depends on how many `examples` (texts or pairs) it learned from, and on whether it is `pretrained`.
    A model that is only an autoencoder is judged on restoring the texts.
    """
    end = time.monotonic() + seconds
    is_styled = _new_judge(held_out.judged_by)
    outputs: list[str] = []
    for start in range(0, min(len(held_out.sources), MOST_TEXTS), _CHUNK):
        outputs += _outputs(rewriter, held_out, slice(start, start + _CHUNK))
        if time.monotonic() > end:
            break

    scores = _scores(held_out, outputs, is_styled)
    if pretrained and outputs and held_out.targets is not None and held_out.styles is None:
        scores["additions"] = _additions(held_out.sources, outputs, held_out.targets)
    if len(outputs) < _LEAST_TEXTS:
        fault: str | None = f"{len(outputs)} held-out text(s) are too few to show that it works"
    else:
        fault = _fault(scores) if rewriter.methods else _restoring_fault(scores["self_bleu"])
        if not fault and not pretrained and held_out.targets is None:
            fault = _restoring_fault(rewriter.training_record.get("reconstruction_bleu"))
    if fault:
        verdict = f"Failed: {fault}. {_advice(examples, pretrained, bool(rewriter.methods), held_out)}"
    else:
        verdict = f"Passed: {_merit(scores)}. No score reads grammar, so read some of its output before you rely on it."
    return Assessment(scores, list(zip(held_out.sources, outputs[:_SAMPLES], strict=False)), not fault, verdict)


def _outputs(rewriter: Rewriter, held_out: HeldOut, rows: slice) -> list[str]:
    sources = held_out.sources[rows]
    if not rewriter.methods:
        return rewriter.autoencoder.decode(rewriter.autoencoder.encode_leniently(sources))
    return rewriter.rewrite(sources, to_each=None if held_out.styles is None else held_out.styles[rows])


def _new_judge(aspects: Sequence[StyleExamples]) -> Callable[[Sequence[str], Sequence[str]], float] | None:
    """It gives the percentage of texts that have their styles. There is none if the examples cannot teach one."""
    with suppress(InputError):
        judges = [NgramJudge(examples, tokenize=True) for examples in aspects]

        def accuracy(texts: Sequence[str], styles: Sequence[str]) -> float:
            found = zip(*(judge(texts) for judge in judges), strict=True)
            return 100 * mean(style in own for style, own in zip(styles, found, strict=False))

        return accuracy if judges else None
    return None


def _scores(
    held_out: HeldOut, outputs: Sequence[str], accuracy: Callable[[Sequence[str], Sequence[str]], float] | None
) -> Scores:
    if not outputs:
        return {"held_out": 0}
    sources = held_out.sources[: len(outputs)]
    scores = {"self_bleu": _bleu(outputs, sources)}
    if held_out.targets is not None:
        targets = held_out.targets[: len(outputs)]
        scores |= {"bleu": _bleu(outputs, targets), "copy_bleu": _bleu(sources, targets)}
    if held_out.styles is not None and accuracy is not None:
        scores |= {"accuracy": accuracy(outputs, held_out.styles), "copy_accuracy": accuracy(sources, held_out.styles)}
    return {"held_out": len(outputs)} | {name: round(score, 1) for name, score in scores.items()}


def _bleu(outputs: Sequence[str], references: Sequence[str]) -> float:
    """Of words as the models read them, so that neither letter case nor spacing counts."""
    texts, wanted = ([" ".join(word_forms(text)) for text in side] for side in (outputs, references))
    return bleu(texts, [wanted], tokenize="none")[0]


def _additions(sources: Sequence[str], outputs: Sequence[str], targets: Sequence[str]) -> float:
    count = len(outputs)
    statistics = pooled_statistics(sources[:count], outputs, [[target] for target in targets[:count]])
    return round(pooled_additions(statistics.sum(0)), 1)


def _paraphrases(scores: Scores) -> bool:
    """Whether it makes the targets' own edits, and loses little by its others."""
    return scores.get("additions", 0) >= _LEAST_ADDITIONS and scores["bleu"] >= _NEAR_COPY * scores["copy_bleu"]


def _gains(scores: Scores, name: str, share: float) -> bool:
    """Whether a score lies more than this share of the way from copying's to 100."""
    return name in scores and scores[name] - scores[f"copy_{name}"] > share * (100 - scores[f"copy_{name}"])


def _fault(scores: Scores) -> str | None:
    """A style has many right rewrites, so where it can be judged, the one target need not be come close to."""
    if _gains(scores, "bleu", _LEAST_BLEU_GAIN) or _paraphrases(scores):
        return None
    if "accuracy" in scores:
        if not _gains(scores, "accuracy", _LEAST_ACCURACY_GAIN):
            return f"too few rewrites have the target style ({_beside_copying(scores, 'accuracy', '%')})"
        if "bleu" in scores and scores["bleu"] < _LEAST_SHARE_OF_COPY * scores["copy_bleu"]:
            return f"it lands much further from the targets than copying does (BLEU {_beside_copying(scores, 'bleu')})"
        if scores["self_bleu"] < _LEAST_SELF_BLEU:
            return f"its rewrites keep too little of their sources (BLEU {scores['self_bleu']:.0f})"
        return None
    if "bleu" in scores:
        return f"it comes little or no nearer to the targets than copying does (BLEU {_beside_copying(scores, 'bleu')})"
    return "the texts have too few words in common for their styles to be judged"


def _restoring_fault(score: object) -> str | None:
    if isinstance(score, int | float) and score < _LEAST_RECONSTRUCTION:
        return f"its autoencoder restores text at BLEU {score:.0f}, and sound edits need {_LEAST_RECONSTRUCTION}"
    return None


def _merit(scores: Scores) -> str:
    if _gains(scores, "bleu", _LEAST_BLEU_GAIN):
        return f"it comes nearer to the targets than copying does (BLEU {_beside_copying(scores, 'bleu')})"
    if _paraphrases(scores):
        return f"it makes the edits that the targets make (F1 {scores['additions']:.0f}, where copying has 0)"
    if "accuracy" in scores:
        return f"most rewrites have the target style ({_beside_copying(scores, 'accuracy', '%')})"
    return f"it restores text at BLEU {scores['self_bleu']:.0f}"


def _beside_copying(scores: Scores, name: str, unit: str = "") -> str:
    return f"{scores[name]:.0f}{unit} against copying's {scores[f'copy_{name}']:.0f}{unit}"


def _advice(examples: int, pretrained: bool, rewrites: bool, held_out: HeldOut) -> str:
    if examples < _ENOUGH_EXAMPLES:
        advice = f"It needs more data: it had {examples:,} examples, and most tasks take thousands."
    else:
        advice = "It needs more minutes, or more or cleaner data."
    if pretrained or not rewrites:
        return advice
    advice += ' Or train with autoencoder="pretrained", which already knows English and needs far less of both.'
    if held_out.targets is None:
        advice += " It learns from pairs, so give it a teacher (--teacher) to make them of your styles."
    return advice


def _on_one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
