"""One test set's metrics. Each is a function of per-text statistics summed, so one bootstrap serves them all."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation import sari
from emb2emb_fast.evaluation.bleu import TOKENIZERS, bleu, bleu_statistics, pooled_bleu
from emb2emb_fast.evaluation.judges import Judge, NeuralJudge, NgramJudge
from emb2emb_fast.evaluation.perplexity import LanguageModel, NeuralLanguageModel, NgramLanguageModel
from emb2emb_fast.text.limits import check_texts, column_values, filled_length, is_missing
from emb2emb_fast.text.styles import find_style

Judging = Judge | Mapping[str, Sequence[str]] | str | None
Fluency = LanguageModel | Sequence[str] | str | None

_MAX_RESAMPLES = 100_000


class Scorer:
    """`evaluate` explains the arguments."""

    def __init__(
        self,
        sources: Sequence[str],
        references: Sequence[Sequence[str]] | None = None,
        judge: Judging = None,
        to: str | Sequence[str] | None = None,
        language_model: Fluency = None,
        tokenize: str = "13a",
        lowercase: bool = False,
        outputs: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """Any `outputs` are checked first, since a judge takes a while to train."""
        self._bleu = tokenize, lowercase
        sources = check_texts(sources, "sources")
        systems = {name: check_texts(texts, name) for name, texts in (outputs or {}).items()}
        sets = _reference_sets(references)
        self._given = len(sources)
        self.sources = sources[: max(map(filled_length, [sources, *systems.values(), *sets]))]
        if not self.sources:
            raise InputError("there is nothing to score: sources is empty")
        for name, texts in systems.items():
            self.aligned(texts, name)
        seems_transposed = len(sets) == len(self.sources)
        hint = " (references are transposed: give one list a reference, not one a source)" if seems_transposed else ""
        self.references = [self.aligned(texts, f"reference set {n}", hint) for n, texts in enumerate(sets, 1)]
        self._own_references = _own_references(self.references)
        if tokenize not in TOKENIZERS:
            raise InputError(f"unknown BLEU tokenizer {tokenize!r}; choose from {', '.join(TOKENIZERS)}")
        if (judge is None) != (to is None):
            raise InputError("accuracy needs both a judge and the style that the outputs aim for (to)")
        self._judged = None if to is None else self._prepare_judge(judge, to)
        if isinstance(language_model, str):
            language_model = NeuralLanguageModel(language_model)
        elif language_model is not None and not callable(language_model):
            language_model = NgramLanguageModel(language_model, tokenize=tokenize != "none")
        self._language_model = language_model

    @property
    def signature(self) -> str:
        counts = {len(own) for own in self._own_references.values()} or {1}
        signature = bleu(self.sources[:1], [self.sources[:1]], *self._bleu)[1]
        return signature.replace("nrefs:1", f"nrefs:{min(counts) if len(counts) == 1 else 'var'}")

    def __call__(self, outputs: Sequence[str], bootstrap: int = 0) -> dict[str, Any]:
        """Every output is resampled by the same draws of texts."""
        if not isinstance(bootstrap, int) or not 0 <= bootstrap <= _MAX_RESAMPLES:
            raise InputError(f"bootstrap must be a whole number from 0 to {_MAX_RESAMPLES:,}, got {bootstrap!r}")
        metrics, count = list(self._metrics(self.aligned(outputs, "outputs"))), len(self.sources)
        scores: dict[str, Any] = {name: pool(rows.sum(0)) for name, rows, pool in metrics}
        if bootstrap:
            random = np.random.default_rng(0)
            draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(bootstrap))
            found = [[pool(times @ rows) for _, rows, pool in metrics] for times in draws]
            scores["intervals"] = dict(zip(scores, np.percentile(found, [2.5, 97.5], 0).T.tolist(), strict=True))
        return scores

    def aligned(self, texts: Sequence[str], name: str, hint: str = "") -> list[str]:
        """One text for each source. Further blank lines at the end are dropped."""
        texts = check_texts(texts, name)
        count = len(self.sources)
        if not filled_length(texts) <= count <= len(texts):
            found = len(texts) if len(texts) < count else filled_length(texts)
            raise InputError(f"there are {count:,} sources but {found:,} in {name}{hint}")
        return texts[:count]

    def hits(self, outputs: Sequence[str]) -> list[bool] | None:
        """Whether the judge, if there is one, finds each output in its target style."""
        if self._judged is None:
            return None
        return [found == wanted for found, wanted in zip(self._judged[0](outputs), self._judged[1], strict=True)]

    def _metrics(self, outputs: list[str]) -> Iterator[tuple[str, np.ndarray, Callable[[np.ndarray], float]]]:
        if hits := self.hits(outputs):
            yield "accuracy", np.array([[100.0 * hit, 1] for hit in hits]), _mean
        yield "self_bleu", bleu_statistics(outputs, list(zip(self.sources)), *self._bleu), pooled_bleu
        if self._own_references:
            references = list(self._own_references.values())
            sources, texts = ([side[row] for row in self._own_references] for side in (self.sources, outputs))
            yield "bleu", self._spread(bleu_statistics(texts, references, *self._bleu)), pooled_bleu
            yield "sari", self._spread(sari.pooled_statistics(sources, texts, references)), sari.pooled_sari
            each = map(sari.sentence_sari, sources, texts, references)
            yield "sari_sentence", self._spread(np.array([[score, 1] for score in each])), _mean
        if self._language_model:
            rows = np.array(self._language_model(outputs), float)
            if not rows[:, 1].any():
                raise InputError("perplexity needs at least one output that is not empty")
            yield "perplexity", rows, lambda totals: math.exp(_mean(totals))

    def _spread(self, statistics: np.ndarray) -> np.ndarray:
        """From a row for each text that has references to one for every text, with zeros for the others."""
        rows = np.zeros((len(self.sources), statistics.shape[1]))
        rows[list(self._own_references)] = statistics
        return rows

    def _prepare_judge(self, judge: Judging, to: str | Sequence[str]) -> tuple[Judge, list[str]]:
        """The judge, and its own name for each output's target."""
        targets = [to] * len(self.sources) if isinstance(to, str) else check_texts(to, "to")
        if len(targets) == self._given:  # it has targets for the blank lines at the end too
            targets = targets[: len(self.sources)]
        targets = self.aligned(targets, "to")
        if isinstance(judge, Mapping):
            for target in set(targets):  # before the training, which takes a while
                find_style(target, list(judge))
            judge = NgramJudge(judge, self._bleu[0] != "none")
        elif isinstance(judge, str):
            judge = NeuralJudge(judge)
        elif not callable(judge):
            kind = type(judge).__name__
            raise InputError(f"judge must be a Judge, a mapping of examples or a model's name, got {kind}")
        styles = getattr(judge, "styles", None)
        return judge, [styles[find_style(target, styles)] for target in targets] if styles else targets


def _reference_sets(references: Sequence[Sequence[str]] | None) -> list[list[str]]:
    """One list of texts is one set. A missing reference is blank."""
    if references is None:
        return []
    sets = list(column_values(references, "references"))
    if sets and (isinstance(sets[0], str) or is_missing(sets[0])):
        sets = [sets]
    return [check_texts(texts, f"reference set {n}", missing_as_blank=True) for n, texts in enumerate(sets, 1)]


def _own_references(sets: list[list[str]]) -> dict[int, list[str]]:
    """The references of each text that has any. A blank one is missing: its length would excuse a short output."""
    each = ([text for text in own if text.strip()] for own in zip(*sets, strict=True))
    found = {row: own for row, own in enumerate(each) if own}
    if sets and not found:
        raise InputError("every reference is blank")
    if sets and (lacking := len(sets[0]) - len(found)):
        warnings.warn(f"{lacking:,} text(s) have no reference, and are left out of BLEU and SARI", stacklevel=2)
    return found


def _mean(totals: np.ndarray) -> float:
    return float(totals[0] / max(totals[1], 1))
