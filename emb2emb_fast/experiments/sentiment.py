"""Mai et al.'s unsupervised experiments on Yelp. Every vector is moved and decoded as published, with no check."""

import statistics
import timeit
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from emb2emb_fast import FGIM, MappingRefitter, Rewriter
from emb2emb_fast.evaluation.judges import NgramJudge
from emb2emb_fast.evaluation.scorer import Scorer
from emb2emb_fast.experiments import corpora
from emb2emb_fast.experiments.workbench import Findings, Workbench

Move = Callable[[Tensor, str], Tensor]

_STYLE_WEIGHTS = 0.1, 0.5, 0.9, 0.95, 0.99
_THRESHOLDS = 0.5, 0.9, 0.99, 0.999, 0.9999
_MULTIPLIERS = 1, 1.5, 2, 2.5, 3
_ADVERSARIAL_WEIGHT = 0.008
_FGIM_WEIGHTS = 1, 10, 100, 1000
_TIMED_ROWS = 64


class _Yelp:
    def __init__(self, bench: Workbench) -> None:
        self.bench = bench
        self.splits = {part: corpora.style_split(bench.data, "yelp", part) for part in ("dev", "test")}
        self.refitter = cache(self.new_refitter)

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        judge = NgramJudge(corpora.style_examples(self.bench.data, "yelp"))
        return {
            part: Scorer(own.sources, None, judge, own.targets, tokenize="none") for part, own in self.splits.items()
        }

    def _examples(self, percent: int) -> dict[str, list[str]]:
        examples = corpora.style_examples(self.bench.data, "yelp", self.bench.scale.sentences)
        return {style: texts[: len(texts) * percent // 100] for style, texts in examples.items()}

    def new_refitter(self, text: int = 100, labels: int = 100) -> MappingRefitter:
        """The autoencoder reads `text` percent of the sentences, always for the same number of steps."""
        scale, examples = self.bench.scale, self._examples(labels)
        folder = self.bench.autoencoder(
            f"yelp-autoencoder-{text}",
            lambda: [*chain(*self._examples(text).values())],
            preset=scale.preset,
            epochs=scale.epochs["style"] * 100 / text,
        )
        settings = {"styles": examples, "autoencoder": folder, "preset": scale.preset}
        rewriter = self.bench.model(f"yelp-{text}-{labels}", lambda: settings)
        styles = [style for style, texts in examples.items() for _ in texts]
        return self.bench.refitter(rewriter, [*chain(*examples.values())], styles)

    def score(self, rewriter: Rewriter, move: Move) -> dict[str, Any]:
        """The scores on each split, and the seconds that the move takes for one batch."""
        found: dict[str, Any] = {}
        for part, split in self.splits.items():
            z, first = rewriter.autoencoder.encode_leniently(split.sources), split.targets.count("positive")
            moved = torch.cat([move(z[:first], "positive"), move(z[first:], "negative")])
            found[part] = self.scorers[part](rewriter.autoencoder.decode(moved))
        times = timeit.repeat(lambda: move(z[:_TIMED_ROWS], "positive").cpu(), number=1, repeat=15)
        return found | {"seconds": statistics.median(times)}

    def curve(self, name: str, settings: Iterable[float], measure: Callable[[float], Any]) -> list[dict[str, Any]]:
        results = ((at, self.bench.result(f"yelp-{name}-{at:g}", partial(measure, at))) for at in settings)
        return [{"setting": at, **result} for at, result in results]

    def learned(
        self, kind: str = "offsetnet", adversarial: float = _ADVERSARIAL_WEIGHT, text: int = 100, labels: int = 100
    ) -> list[dict[str, Any]]:
        """Emb2Emb's curve over the style weight."""

        def measure(weight: float) -> dict[str, Any]:
            refitter = self.refitter(text, labels)
            epochs = self.bench.scale.epochs["style-mapping"]
            refitter.fit(kind, epochs=epochs, style_weight=weight, adversarial_weight=adversarial)
            return self.score(refitter.rewriter, lambda z, to: refitter.rewriter.mapping(to)(z))

        return self.curve(f"{text}-{labels}-{kind}-{adversarial:g}", _STYLE_WEIGHTS, measure)

    def findings(self, curves: dict[str, list[dict[str, Any]]], part: str) -> Findings:
        """Each curve on `part`, and a row for its point of highest accuracy on dev."""
        best = {name: max(points, key=lambda point: point["dev"]["accuracy"]) for name, points in curves.items()}
        rows = {name: point[part] | {"setting": f"{point['setting']:g}"} for name, point in best.items()}
        if "Emb2Emb" in best:
            for name, point in best.items():
                rows[name]["time_added"] = f"{point['seconds'] / best['Emb2Emb']['seconds']:.2f}×"
        copy = self.bench.result(f"yelp-copy-{part}", lambda: self.scorers[part](self.splits[part].sources))
        shown = {name: [{"setting": at["setting"], **at[part]} for at in points] for name, points in curves.items()}
        return Findings(rows | {"Copy": copy}, shown)  # type: ignore[arg-type]


def table(bench: Workbench) -> Findings:
    """The mean offset, FGIM and Emb2Emb: their curves and most accurate points (Table 2 and Figure 5)."""
    yelp = _Yelp(bench)
    rewriter = yelp.new_refitter().rewriter  # its own copy, which no curve refits

    def mean_offset(multiplier: float) -> dict[str, Any]:
        return yelp.score(rewriter, lambda z, to: z + multiplier * rewriter.mean_offset(to))

    def fgim(threshold: float) -> dict[str, Any]:
        search = FGIM(rewriter.classifier, threshold, _FGIM_WEIGHTS)
        return yelp.score(rewriter, lambda z, to: search(z, rewriter.styles.index(to)))

    def both(threshold: float) -> dict[str, Any]:
        weights: dict[str, Any] = {"style_weight": 0.5, "adversarial_weight": _ADVERSARIAL_WEIGHT}
        search = FGIM(rewriter.classifier, threshold, _FGIM_WEIGHTS, discriminator=rewriter.discriminator, **weights)
        return yelp.score(rewriter, lambda z, to: search(rewriter.mapping(to)(z), rewriter.styles.index(to), z))

    curves = {
        "Mean offset": yelp.curve("mean-offset", _MULTIPLIERS, mean_offset),
        "FGIM": yelp.curve("fgim", _THRESHOLDS, fgim),
        "Emb2Emb + FGIM": yelp.curve("offset-fgim", _THRESHOLDS, both),
        "Emb2Emb": yelp.learned(),
    }
    return yelp.findings(curves, "test")


def ablation(bench: Workbench) -> Findings:
    """Emb2Emb with another mapping, and without the adversarial term, on the dev set (Figure 9)."""
    yelp = _Yelp(bench)
    curves = {"OffsetNet": yelp.learned(), "MLP": yelp.learned("mlp"), "ResNet": yelp.learned("resnet")}
    return yelp.findings(curves | {"OffsetNet, λ_adv 0": yelp.learned(adversarial=0)}, "dev")


def few_labels(bench: Workbench) -> Findings:
    """Emb2Emb on a tenth of the labels, with and without the rest of the text (Figure 6)."""
    yelp = _Yelp(bench)
    arms = {"All text, all labels": (100, 100), "All text, 10% of labels": (100, 10), "10% of both": (10, 10)}
    return yelp.findings(
        {name: yelp.learned(text=text, labels=labels) for name, (text, labels) in arms.items()}, "test"
    )
