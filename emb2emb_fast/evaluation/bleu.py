"""Corpus BLEU, through sacrebleu."""

from collections.abc import Sequence

from sacrebleu.metrics import BLEU

TOKENIZERS = ("13a", "none", "intl", "char", "zh")


def bleu(
    outputs: Sequence[str], references: Sequence[Sequence[str]], tokenize: str = "13a", lowercase: bool = False
) -> tuple[float, str]:
    """The score and its signature. Each of `references` has one text for each output."""
    metric = BLEU(tokenize=tokenize, lowercase=lowercase, force=True)
    return metric.corpus_score(outputs, references).score, str(metric.get_signature())
