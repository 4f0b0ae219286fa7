"""Changing one aspect of CEBaB's reviews while the others are held."""

from collections import Counter
from functools import partial
from typing import Any

from emb2emb_fast.evaluation.bleu import bleu
from emb2emb_fast.evaluation.judges import NgramJudge
from emb2emb_fast.experiments.sweep import rewrite_each
from emb2emb_fast.experiments.workbench import Findings, Workbench
from emb2emb_fast.text.records import read_table

ASPECTS = "food", "service", "ambiance", "noise"
_OPPOSITE = {"Positive": "Negative", "Negative": "Positive"}


def table(bench: Workbench) -> Findings:
    """How often each aspect's n-gram judge changes its verdict when one aspect is aimed at its opposite.

    A verdict counts only where the review states that aspect and the judge reads the source rightly.
    """
    train, reviews = (list(read_table(bench.data / "cebab" / f"{name}.csv", ASPECTS)) for name in ("train", "test"))
    settings = {"table": train, "autoencoder": "bundled", "no_label": ["no majority"], "unstated": ["unknown"]}
    rewriter = bench.model("cebab", lambda: settings)
    judges = {
        aspect: NgramJudge({value: [text for text, own in train if own[aspect] == value] for value in _OPPOSITE}, True)
        for aspect in ASPECTS
    }

    def measure(aimed: str) -> dict[str, Any]:
        sources, labels = zip(*(review for review in reviews if review[1][aimed] in _OPPOSITE), strict=True)
        outputs = rewrite_each(rewriter, sources, [f"{aimed}={_OPPOSITE[own[aimed]]}" for own in labels])
        counts: Counter[str] = Counter()
        for aspect, judge in judges.items():
            kind = "aimed" if aspect == aimed else "other"
            for own, before, after in zip(labels, judge(sources), judge(outputs), strict=True):
                counts[kind] += own[aspect] == before
                counts[f"{kind} flips"] += own[aspect] == before != after
        return {**counts, "reviews": len(sources), "self_bleu": bleu(outputs, [sources])[0]}

    found = {aspect: bench.result(f"cebab-test-{aspect}", partial(measure, aspect)) for aspect in ASPECTS}
    total = {key: sum(own[key] for own in found.values()) for key in found["food"] if key != "self_bleu"}
    return Findings({name.capitalize(): _rates(counts) for name, counts in (found | {"all": total}).items()})


def _rates(counts: dict[str, Any]) -> dict[str, Any]:
    aimed, other = (100 * counts[f"{kind} flips"] / max(counts[kind], 1) for kind in ("aimed", "other"))
    rates = {"aimed_aspect_flips": aimed, "another_flips": other, "ratio": aimed / other if other else ""}
    return {"reviews": counts["reviews"], **rates, "self_bleu": counts.get("self_bleu", "")}
