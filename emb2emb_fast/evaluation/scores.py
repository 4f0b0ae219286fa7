"""Scoring rewrites against their sources, their references and a judge."""

from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm

from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.scorer import Fluency, Judging, Scorer
from emb2emb_fast.text.limits import check_texts


def evaluate(
    sources: Sequence[str],
    outputs: Sequence[str],
    references: Sequence[Sequence[str]] | None = None,
    judge: Judging = None,
    to: str | Sequence[str] | None = None,
    *,
    language_model: Fluency = None,
    tokenize: str = "13a",
    lowercase: bool = False,
    bootstrap: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Score a system's outputs, and under "copy" score the unchanged sources in the same way.

    Args:
        sources: What it was given.
        outputs: One text for each source. These two give "self_bleu".
        references: A list of reference sets, each with one text for each source, blank or None where it has none.
            They give "bleu", "sari" and "sari_sentence".
        judge: A `Judge`, the examples of each style to train an n-gram judge on, or a Hugging Face classifier's name.
        to: The style aimed for, or one for each source. With `judge` it gives "accuracy".
        language_model: One of ours, texts to train an n-gram model on, or a Hugging Face name. It gives "perplexity".
        tokenize: sacrebleu's tokenizer; "none" for text that is already tokenized.
        lowercase: Whether BLEU ignores letter case.
        bootstrap: The number of resamples for each score's 95% "intervals".
        progress: Show a bar on standard error.

    Example:
        >>> scores = ef.evaluate(["the soup was cold ."], ["the soup was hot ."], references=[["the soup was hot ."]])
        >>> round(scores["bleu"]), round(scores["copy"]["bleu"])
        (100, 43)
    """
    settings: dict[str, Any] = {"language_model": language_model, "tokenize": tokenize, "lowercase": lowercase}
    scores = compare(
        sources, {"outputs": outputs}, references, judge, to, bootstrap=bootstrap, progress=progress, **settings
    )
    return scores.pop("outputs")["outputs"] | scores


def compare(
    sources: Sequence[str],
    outputs: Mapping[str, Sequence[str]],
    references: Sequence[Sequence[str]] | None = None,
    judge: Judging = None,
    to: str | Sequence[str] | None = None,
    *,
    language_model: Fluency = None,
    tokenize: str = "13a",
    lowercase: bool = False,
    bootstrap: int = 1000,
    progress: bool = False,
) -> dict[str, Any]:
    """As `evaluate`, where `outputs` maps each system's name to its texts. Their scores come under "outputs"."""
    if not isinstance(outputs, Mapping) or not outputs:
        raise InputError("outputs must map each system's name to its texts")
    outputs = {name: check_texts(texts, name) for name, texts in outputs.items()}
    scorer = Scorer(sources, references, judge, to, language_model, tokenize, lowercase, outputs)
    systems = tqdm([*outputs.values(), scorer.sources], "scoring", unit=" systems", disable=not progress)
    *scores, copy = (scorer(texts, bootstrap) for texts in systems)
    return {
        "outputs": dict(zip(outputs, scores, strict=True)),
        "copy": copy,
        "count": len(scorer.sources),
        "bleu_signature": scorer.signature,
    }
