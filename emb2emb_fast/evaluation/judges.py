"""Independent judges of style. None of them takes any part in rewriting."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from torch import Tensor

from emb2emb_fast import huggingface
from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.batches import map_padded
from emb2emb_fast.text.limits import check_texts
from emb2emb_fast.text.styles import check_styles
from emb2emb_fast.text.words import word_forms


class Judge(Protocol):
    """A callable that gives the style of each text in a list, as one of its `styles`."""

    styles: Sequence[str]

    def __call__(self, texts: Sequence[str]) -> list[str]: ...


class NgramJudge:
    """A `Judge`: logistic regression on the TF-IDF of word 1- and 2-grams, trained on each style's `examples`.

    Tokenized text is split on spaces. With `tokenize`, typed text is split into words first.

    Example:
        >>> judge = ef.NgramJudge({"negative": ["bad soup", "bad tea"], "positive": ["good soup", "good tea"]})
        >>> judge(["good coffee"])
        ['positive']
    """

    def __init__(self, examples: Mapping[str, Sequence[str]], tokenize: bool = False) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        groups = check_styles(examples)
        self.styles: Sequence[str] = list(groups)
        split = word_forms if tokenize else str.split
        # scikit-learn 1.10 replaces C by its inverse.
        penalty = {"alpha": 0.1} if "alpha" in LogisticRegression().get_params() else {"C": 10}
        self._model = make_pipeline(
            TfidfVectorizer(tokenizer=split, token_pattern=None, ngram_range=(1, 2), min_df=2, sublinear_tf=True),
            LogisticRegression(**penalty, class_weight="balanced", max_iter=1000),
        )
        labels = [number for number, texts in enumerate(groups.values()) for _ in texts]
        try:
            self._model.fit([text for texts in groups.values() for text in texts], labels)
        except ValueError as error:
            raise InputError("the judge's examples are too few: no word occurs in two of them") from error

    def __call__(self, texts: Sequence[str]) -> list[str]:
        texts = check_texts(texts)
        return [self.styles[number] for number in self._model.predict(texts)] if texts else []


class NeuralJudge:
    """A `Judge`: the Hugging Face text classifier of this `name` or folder. It reads what its window holds."""

    def __init__(self, name: str) -> None:
        self._tokenizer, self._model = huggingface.load("AutoModelForSequenceClassification", name)
        labels = self._model.config.id2label
        self.styles: Sequence[str] = [labels[number].lower() for number in range(len(labels))]

    def __call__(self, texts: Sequence[str]) -> list[str]:
        texts = check_texts(texts)
        rows = self._tokenizer(texts, truncation=True)["input_ids"] if texts else []
        found = map_padded(rows, self._model.config.pad_token_id or 0, self._classify)
        return [self.styles[int(number)] for number in found]

    def _classify(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self._model(tokens, attention_mask=mask).logits.argmax(1)
