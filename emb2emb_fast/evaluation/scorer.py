"""One test set's metrics. Each is a function of per-text statistics summed, so one bootstrap serves them all."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation import sari
from emb2emb_fast.evaluation.bleu import TOKENIZERS, bleu, bleu_statistics, pooled_bleu
from emb2emb_fast.evaluation.judges import Judge, NeuralJudge, NgramJudge
from emb2emb_fast.evaluation.perplexity import LanguageModel, NeuralLanguageModel, NgramLanguageModel
from emb2emb_fast.text.limits import check_texts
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
        self.sources, self._bleu = check_texts(sources, "sources"), (tokenize, lowercase)
        if not self.sources:
            raise InputError("there is nothing to score: sources is empty")
        for name, texts in (outputs or {}).items():
            self._checked(texts, name)
        given: list[Any] = [] if references is None else list(references)
        given = [given] if given and isinstance(given[0], str) else given
        hint = " (references are transposed: give one list a reference, not one a source)"
        hint *= len(given) == len(self.sources)
        self.references = [self._checked(texts, f"reference set {n}", hint) for n, texts in enumerate(given, 1)]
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
        return bleu(self.sources[:1], [texts[:1] for texts in self.references or [self.sources]], *self._bleu)[1]

    def __call__(self, outputs: Sequence[str], bootstrap: int = 0) -> dict[str, Any]:
        """Every output is resampled by the same draws of texts."""
        if not isinstance(bootstrap, int) or not 0 <= bootstrap <= _MAX_RESAMPLES:
            raise InputError(f"bootstrap must be a whole number from 0 to {_MAX_RESAMPLES:,}, got {bootstrap!r}")
        metrics, count = list(self._metrics(self._checked(outputs, "outputs"))), len(self.sources)
        scores: dict[str, Any] = {name: pool(rows.sum(0)) for name, rows, pool in metrics}
        if bootstrap:
            random = np.random.default_rng(0)
            draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(bootstrap))
            found = [[pool(times @ rows) for _, rows, pool in metrics] for times in draws]
            scores["intervals"] = dict(zip(scores, np.percentile(found, [2.5, 97.5], 0).T.tolist(), strict=True))
        return scores

    def hits(self, outputs: Sequence[str]) -> list[bool] | None:
        """Whether the judge, if there is one, finds each output in its target style."""
        if self._judged is None:
            return None
        return [found == wanted for found, wanted in zip(self._judged[0](outputs), self._judged[1], strict=True)]

    def _metrics(self, outputs: list[str]) -> Iterator[tuple[str, np.ndarray, Callable[[np.ndarray], float]]]:
        if hits := self.hits(outputs):
            yield "accuracy", np.array([[100.0 * hit, 1] for hit in hits]), _mean
        yield "self_bleu", bleu_statistics(outputs, [self.sources], *self._bleu), pooled_bleu
        if self.references:
            yield "bleu", bleu_statistics(outputs, self.references, *self._bleu), pooled_bleu
            yield "sari", sari.pooled_statistics(self.sources, outputs, self.references), sari.pooled_sari
            each = map(sari.sentence_sari, self.sources, outputs, zip(*self.references, strict=True))
            yield "sari_sentence", np.array([[score, 1] for score in each]), _mean
        if self._language_model:
            rows = np.array(self._language_model(outputs), float)
            if not rows[:, 1].any():
                raise InputError("perplexity needs at least one output that is not empty")
            yield "perplexity", rows, lambda totals: math.exp(_mean(totals))

    def _checked(self, texts: Sequence[str], name: str, hint: str = "") -> list[str]:
        if len(texts := check_texts(texts, name)) != len(self.sources):
            raise InputError(f"there are {len(self.sources):,} sources but {len(texts):,} in {name}{hint}")
        return texts

    def _prepare_judge(self, judge: Judging, to: str | Sequence[str]) -> tuple[Judge, list[str]]:
        """The judge, and its own name for each output's target."""
        targets = [to] * len(self.sources) if isinstance(to, str) else self._checked(to, "to")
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


def _mean(totals: np.ndarray) -> float:
    return float(totals[0] / max(totals[1], 1))
