"""Simplification by the pretrained denoiser, which learns from TurkCorpus's and ASSET's dev pairs."""

from functools import partial
from pathlib import Path
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.sari import pooled_sari, pooled_statistics
from emb2emb_fast.evaluation.scorer import Scorer
from emb2emb_fast.experiments import corpora
from emb2emb_fast.experiments.simplification import best_strength, score
from emb2emb_fast.experiments.workbench import Findings, Workbench

_HELD_OUT = 10  # one dev sentence in so many, from the start, is for tuning and is never trained on
_KEPT_REFERENCES = 4
_STRENGTHS = 1, 1.5, 2, 3


def training_pairs(data: Path) -> tuple[list[str], list[str]]:
    """Each dev sentence that is not held out, with those of its rewrites that TurkCorpus's other writers bear out best.

    Many rewrites change little or go their own way, and there is time to learn only a few of each sentence.
    """
    turk, asset = corpora.turkcorpus(data, "dev"), corpora.asset_dev(data)
    if len(asset.sources) != len(turk.sources):
        raise InputError(f"turkcorpus has {len(turk.sources):,} dev sources but asset has {len(asset.sources):,}")
    sources, targets = [], []
    for row in range(_tuning_rows(turk), len(turk.sources)):
        source = corpora.with_brackets(turk.sources[row])
        judges = [corpora.with_brackets(texts[row]) for texts in turk.references]
        scores = {(source, text): _sari(source, text, judges[:at] + judges[at + 1 :]) for at, text in enumerate(judges)}
        own = asset.sources[row]
        scores |= {(own, texts[row]): _sari(own, texts[row], judges) for texts in asset.references}
        written = [pair for pair in scores if pair[1].strip()]
        for pair in sorted(written, key=scores.__getitem__, reverse=True)[:_KEPT_REFERENCES]:
            sources.append(pair[0])
            targets.append(pair[1])
    return sources, targets


def _tuning_rows(dev: corpora.Split) -> int:
    return max(len(dev.sources) // _HELD_OUT, 1)


def _sari(source: str, rewrite: str, references: list[str]) -> float:
    return pooled_sari(pooled_statistics([source], [rewrite], [references])[0])


def table(bench: Workbench) -> Findings:
    """The test set, at the strength that has the best SARI on the held-out dev sentences."""
    rows = _tuning_rows(corpora.turkcorpus(bench.data, "dev"))
    splits = corpora.turkcorpus(bench.data, "dev", rows), corpora.turkcorpus(bench.data, "test")
    dev, test = (Scorer(split.sources, split.references, lowercase=True) for split in splits)

    def settings() -> dict[str, Any]:
        epochs = bench.scale.epochs["denoiser"]
        return {"pairs": training_pairs(bench.data), "autoencoder": bench.scale.denoiser, "epochs": epochs}

    rewriter = bench.model("turkcorpus", settings)
    tuning = {
        at: bench.result(f"turkcorpus-dev-{at:g}", partial(score, dev, rewriter, strength=at)) for at in _STRENGTHS
    }
    best = best_strength(tuning, "sari")
    scores = bench.result("turkcorpus-test", partial(score, test, rewriter, strength=best))
    scores["setting"] = f"strength {best:g}"
    return Findings({"Pretrained denoiser, trained on dev pairs": scores, "Copy": test(test.sources)})
