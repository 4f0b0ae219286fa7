"""A judge that is fitted to the user's styles, and reads a whole text and then each of its clauses."""

from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from emb2emb_fast.errors import InputError
from emb2emb_fast.rewriting.checkers.clauses import CLAUSE_LEFT, STYLE_MISSED
from emb2emb_fast.text.rules import TextRules
from emb2emb_fast.text.sentences import PAUSES
from emb2emb_fast.text.words import word_forms

# Both are shares of the usual text's lead in log-odds, which grows with the corpus.
_LEAST_LEAD = 0.1  # of a text's style over every other
_OPINION = 0.15  # a clause in which another style leads by more bears that one


class StyleClassifier:
    """Logistic regression on words and pairs of words.

    It has no intercept and does not normalise, so evidence adds up, and a clause without any leans nowhere.
    """

    def __init__(self, examples: Mapping[str, Sequence[str]], rules: TextRules) -> None:
        self._styles = list(examples)
        self._breaks = PAUSES | set(rules.conjunctions)
        self._features = CountVectorizer(analyzer=_grams, binary=True, min_df=2)
        try:
            features = self._features.fit_transform(word_forms(text) for own in examples.values() for text in own)
        except ValueError as error:
            raise InputError("the styles have too little text to be told apart: no word occurs twice") from error
        labels = [number for number, own in enumerate(examples.values()) for _ in own]
        model = LogisticRegression(fit_intercept=False, class_weight="balanced", max_iter=1000).fit(features, labels)
        self._weights = np.vstack([0 * model.coef_, model.coef_]) if len(examples) == 2 else model.coef_
        self._usual_lead = max(float(np.median(self._leads(features @ self._weights.T, labels))), 0.0)

    def __call__(self, texts: Sequence[str], styles: Sequence[str]) -> list[str | None]:
        readings = [[forms, *self._clauses(forms)] for forms in map(word_forms, texts)]
        rows = [row for reading in readings for row in reading]
        wanted = [self._styles.index(style) for style, reading in zip(styles, readings, strict=True) for _ in reading]
        leads = iter(self._leads(self._features.transform(rows) @ self._weights.T, wanted) if rows else ())
        return [self._fault([next(leads) for _ in reading]) for reading in readings]

    def _clauses(self, forms: list[str]) -> list[list[str]]:
        return [list(own) for is_break, own in groupby(forms, self._breaks.__contains__) if not is_break]

    def _leads(self, logits: np.ndarray, styles: Sequence[int]) -> np.ndarray:
        """By how much each row of logits [N, S] favours its style over the likeliest other."""
        is_own = np.eye(len(self._styles), dtype=bool)[list(styles)]
        return logits[is_own] - np.where(is_own, -np.inf, logits).max(1)

    def _fault(self, leads: Sequence[float]) -> str | None:
        """The whole text's lead comes first."""
        if leads[0] <= _LEAST_LEAD * self._usual_lead:
            return STYLE_MISSED
        return CLAUSE_LEFT if min(leads) < -_OPINION * self._usual_lead else None


def _grams(forms: list[str]) -> list[str]:
    return [*forms, *map(" ".join, pairwise(forms))]
