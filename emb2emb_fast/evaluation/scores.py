"""Scoring rewrites against their sources, their references and a judge."""

from collections.abc import Mapping, Sequence
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.bleu import TOKENIZERS, bleu
from emb2emb_fast.evaluation.judges import Judge, NeuralJudge, NgramJudge
from emb2emb_fast.text.limits import check_texts
from emb2emb_fast.text.styles import find_style


def evaluate(
    sources: Sequence[str],
    outputs: Sequence[str],
    references: Sequence[Sequence[str]] | None = None,
    judge: Judge | Mapping[str, Sequence[str]] | str | None = None,
    to: str | Sequence[str] | None = None,
    *,
    language_model: str | None = None,
    tokenize: str = "13a",
    lowercase: bool = False,
) -> dict[str, Any]:
    """Score `outputs`, and under "copy" score the unchanged sources in the same way.

    `self_bleu` is always given. `bleu` needs `references`: a list of reference sets, each with one
    text an output. `accuracy` needs `to` (one style, or one an output) and `judge`: a Judge, the
    examples of each style to train an n-gram judge on, or a Hugging Face classifier's name.
    `perplexity` needs a Hugging Face `language_model`. `tokenize` and `lowercase` are sacrebleu's.
    """
    sources, outputs = check_texts(sources, "sources"), check_texts(outputs, "outputs")
    if not sources:
        raise InputError("there is nothing to score: sources is empty")
    _check_length("outputs", outputs, sources)
    if references is not None and len(references) and isinstance(references[0], str):
        references = [references]  # type: ignore[list-item]
    reference_sets = [check_texts(texts, "a reference set") for texts in (() if references is None else references)]
    for number, texts in enumerate(reference_sets, 1):
        transposed = " (references are transposed: give one list a reference, not one a source)"
        _check_length(f"reference set {number}", texts, sources, transposed * (len(reference_sets) == len(sources)))
    if tokenize not in TOKENIZERS:
        raise InputError(f"unknown BLEU tokenizer {tokenize!r}; choose from {', '.join(TOKENIZERS)}")
    if (judge is None) != (to is None):
        raise InputError("accuracy needs both a judge and the style that the outputs aim for (to)")
    judged = None if judge is None or to is None else _prepare_judge(judge, to, sources, tokenize)

    def score(texts: list[str]) -> dict[str, float]:
        scores = {}
        if judged:
            verdicts = zip(judged[0](texts), judged[1], strict=True)
            scores["accuracy"] = 100 * sum(found == wanted for found, wanted in verdicts) / len(texts)
        scores["self_bleu"] = bleu(texts, [sources], tokenize, lowercase)[0]
        if reference_sets:
            scores["bleu"] = bleu(texts, reference_sets, tokenize, lowercase)[0]
        if language_model:
            from emb2emb_fast.evaluation.perplexity import perplexity

            scores["perplexity"] = perplexity(texts, language_model)
        return scores

    signature = bleu(outputs[:1], [texts[:1] for texts in reference_sets or [sources]], tokenize, lowercase)[1]
    return {**score(outputs), "copy": score(sources), "count": len(sources), "bleu_signature": signature}


def _check_length(name: str, items: Sequence[str], sources: Sequence[str], hint: str = "") -> None:
    if len(items) != len(sources):
        raise InputError(f"there are {len(sources):,} sources but {len(items):,} in {name}{hint}")


def _prepare_judge(
    judge: Judge | Mapping[str, Sequence[str]] | str, to: str | Sequence[str], sources: Sequence[str], tokenize: str
) -> tuple[Judge, list[str]]:
    """The judge, and its own name for each output's target."""
    targets = [to] * len(sources) if isinstance(to, str) else check_texts(to, "to")
    _check_length("to", targets, sources)
    if isinstance(judge, Mapping):
        for target in set(targets):  # before the training, which takes a while
            find_style(target, list(judge))
        judge = NgramJudge(judge, tokenize != "none")
    elif isinstance(judge, str):
        judge = NeuralJudge(judge)
    elif not callable(judge):
        raise InputError(f"judge must be a Judge, a mapping of examples or a model's name, got {type(judge).__name__}")
    styles = getattr(judge, "styles", None)
    return judge, [styles[find_style(target, styles)] for target in targets] if styles else targets
