"""Corpus BLEU, through sacrebleu."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import BLEU

TOKENIZERS = ("13a", "none", "intl", "char", "zh")


def bleu(
    outputs: Sequence[str], references: Sequence[Sequence[str]], tokenize: str = "13a", lowercase: bool = False
) -> tuple[float, str]:
    """The score and its signature. Each of `references` has one text for each output."""
    metric = BLEU(tokenize=tokenize, lowercase=lowercase, force=True)
    return metric.corpus_score(outputs, references).score, str(metric.get_signature())


def bleu_statistics(
    outputs: Sequence[str], references: Sequence[Sequence[str]], tokenize: str, lowercase: bool
) -> np.ndarray:
    """For each text: its matching and total n-grams of each order, its length, and its references'.

    Here `references` holds each output's own, however many.
    """
    metric = BLEU(tokenize=tokenize, lowercase=lowercase, force=True)
    scores = (metric.corpus_score([text], list(zip(own))) for text, own in zip(outputs, references, strict=True))
    return np.array([[*score.counts, *score.totals, score.sys_len, score.ref_len] for score in scores], float)


def pooled_bleu(totals: np.ndarray) -> float:
    """Corpus BLEU from the sum of `bleu_statistics`."""
    counts = totals.round().astype(int).tolist()
    return BLEU.compute_bleu(counts[:4], counts[4:8], *counts[8:], smooth_method="exp").score
