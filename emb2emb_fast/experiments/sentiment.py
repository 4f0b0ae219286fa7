"""Mai et al.'s unsupervised experiments on Yelp. Every vector is moved and decoded as published, with no check."""

import statistics
import timeit
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any, Literal

import torch
from torch import Tensor

from emb2emb_fast import FGIM, MappingRefitter, Rewriter
from emb2emb_fast.evaluation.judges import NgramJudge
from emb2emb_fast.evaluation.scorer import Scorer
from emb2emb_fast.experiments import corpora
from emb2emb_fast.experiments.workbench import Findings, Workbench

Move = Callable[[Tensor, str], Tensor]
Weights = Sequence[float] | Literal["auto"]
Curve = list[dict[str, Any]]

_STYLE_WEIGHTS = 0.1, 0.5, 0.9, 0.95, 0.99
_THRESHOLDS = 0.5, 0.9, 0.99, 0.999, 0.9999
_MULTIPLIERS = 1, 1.5, 2, 2.5, 3
_ADVERSARIAL_WEIGHT = 0.008
_FGIM_WEIGHTS = 1, 10, 100, 1000
_TIMED_ROWS = 64

# The paper's grids suit the scale of its own vectors. These were chosen on dev, for ours.
_OUR_STYLE_WEIGHTS = 0.99, 0.998, 0.999, 0.9995, 0.9999
_OUR_THRESHOLDS = 0.999, 0.9999, 0.99999, 0.999998, 0.9999995
_OUR_MULTIPLIERS = 3.5, 4, 4.5, 5, 5.5

_PUBLISHED = {
    "Mean offset": {"accuracy": 96.8, "self_bleu": 6.5},
    "FGIM": {"accuracy": 94.9, "self_bleu": 10.8},
    "Emb2Emb + FGIM": {"accuracy": 93.1, "self_bleu": 18.1},
    "Emb2Emb": {"accuracy": 87.1, "self_bleu": 22.1},
}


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
            self.bench.name("yelp", "autoencoder", text),
            lambda: [*chain(*self._examples(text).values())],
            preset=scale.preset,
            epochs=scale.epochs["style"] * 100 / text,
        )
        settings = {"styles": examples, "autoencoder": folder, "preset": scale.preset}
        rewriter = self.bench.model(self.bench.name("yelp", text, labels), lambda: settings)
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

    def curve(self, name: str, settings: Iterable[float], measure: Callable[[float], Any]) -> Curve:
        results = (
            (at, self.bench.result(self.bench.name("yelp", name, repr(at)), partial(measure, at))) for at in settings
        )
        return [{"setting": at, **result} for at, result in results]

    def fitted(
        self, style_weight: float, adversarial: float, kind: str = "offsetnet", text: int = 100, labels: int = 100
    ) -> Rewriter:
        """With new mappings, trained for the same number of steps however few the labels are."""
        refitter, epochs = self.refitter(text, labels), self.bench.scale.epochs["style-mapping"] * 100 / labels
        refitter.fit(kind, epochs=epochs, style_weight=style_weight, adversarial_weight=adversarial)
        return refitter.rewriter

    def score_mapping(self, rewriter: Rewriter) -> dict[str, Any]:
        return self.score(rewriter, lambda z, to: rewriter.mapping(to)(z))

    def learned(
        self, kind: str = "offsetnet", adversarial: float = _ADVERSARIAL_WEIGHT, text: int = 100, labels: int = 100
    ) -> Curve:
        """Emb2Emb's curve over the paper's style weights."""

        def measure(weight: float) -> dict[str, Any]:
            return self.score_mapping(self.fitted(weight, adversarial, kind, text, labels))

        return self.curve(f"{text}-{labels}-{kind}-{adversarial:g}", _STYLE_WEIGHTS, measure)

    def findings(self, curves: dict[str, Curve], part: str) -> Findings:
        """Each curve on `part`, and a row for the point that dev chooses."""
        best = {name: _chosen(points, _PUBLISHED.get(name, {}).get("accuracy", 100)) for name, points in curves.items()}
        rows = {name: point[part] | {"setting": repr(point["setting"])} for name, point in best.items()}
        if "Emb2Emb" in best:
            for name, point in best.items():
                rows[name]["time_added"] = f"{point['seconds'] / best['Emb2Emb']['seconds']:.2f}×"
        copy = self.bench.result(f"yelp-copy-{part}", lambda: self.scorers[part](self.splits[part].sources))
        shown = {name: [{"setting": at["setting"], **at[part]} for at in points] for name, points in curves.items()}
        return Findings(rows | {"Copy": copy}, shown)  # type: ignore[arg-type]


def _chosen(curve: Curve, enough: float) -> dict[str, Any]:
    """Of the points that are accurate enough on dev, the one that keeps most; or else the most accurate."""
    return max(curve, key=lambda point: (min(point["dev"]["accuracy"], enough), point["dev"]["self_bleu"]))


def table(bench: Workbench) -> Findings:
    """The mean offset, FGIM and Emb2Emb, on our grids and on the paper's (Table 2 and Figure 5)."""
    yelp = _Yelp(bench)
    # The curves of Emb2Emb alone refit this very model, so they come last.
    balanced = cache(lambda: yelp.fitted(0.5, _ADVERSARIAL_WEIGHT))

    def mean_offset(multiplier: float) -> dict[str, Any]:
        rewriter = balanced()
        return yelp.score(rewriter, lambda z, to: z + multiplier * rewriter.mean_offset(to))

    def fgim(weights: Weights, threshold: float) -> dict[str, Any]:
        rewriter = balanced()
        search = FGIM(rewriter.classifier, threshold, weights)
        return yelp.score(rewriter, lambda z, to: search(z, rewriter.styles.index(to)))

    def both(weights: Weights, threshold: float) -> dict[str, Any]:
        rewriter = balanced()
        terms: dict[str, Any] = {"style_weight": 0.5, "adversarial_weight": _ADVERSARIAL_WEIGHT}
        search = FGIM(rewriter.classifier, threshold, weights, discriminator=rewriter.discriminator, **terms)
        return yelp.score(rewriter, lambda z, to: search(rewriter.mapping(to)(z), rewriter.styles.index(to), z))

    def mapping(weight: float) -> dict[str, Any]:
        """The adversarial term shrinks with the content's, which it would otherwise drown."""
        return yelp.score_mapping(yelp.fitted(weight, 2 * _ADVERSARIAL_WEIGHT * (1 - weight)))

    curves = {
        "Mean offset": yelp.curve("mean-offset", _OUR_MULTIPLIERS, mean_offset),
        "Mean offset, the paper's grid": yelp.curve("mean-offset", _MULTIPLIERS, mean_offset),
        "FGIM": yelp.curve("fgim-auto", _OUR_THRESHOLDS, partial(fgim, "auto")),
        "FGIM, the paper's grid": yelp.curve("fgim", _THRESHOLDS, partial(fgim, _FGIM_WEIGHTS)),
        "Emb2Emb + FGIM": yelp.curve("offset-fgim-auto", _OUR_THRESHOLDS, partial(both, "auto")),
        "Emb2Emb + FGIM, the paper's grid": yelp.curve("offset-fgim", _THRESHOLDS, partial(both, _FGIM_WEIGHTS)),
        "Emb2Emb": yelp.curve("offset", _OUR_STYLE_WEIGHTS, mapping),
        "Emb2Emb, the paper's grid": yelp.learned(),
    }
    published = {f"{name}, published": point for name, point in _PUBLISHED.items()}
    return replace(yelp.findings(curves, "test"), published=published)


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
