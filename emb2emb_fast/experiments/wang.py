"""Wang et al.'s model, as its reproduction scored it: BLEU on one human rewrite, bigram perplexity, accuracy."""

from collections.abc import Callable
from functools import cached_property, partial
from itertools import chain
from typing import Any

from emb2emb_fast import Rewriter
from emb2emb_fast.evaluation.judges import NgramJudge
from emb2emb_fast.evaluation.perplexity import NgramLanguageModel
from emb2emb_fast.evaluation.scorer import Scorer
from emb2emb_fast.experiments import corpora
from emb2emb_fast.experiments.sweep import rewrite_each
from emb2emb_fast.experiments.workbench import Findings, Workbench

_STRENGTHS = 0.75, 1, 1.25, 1.5, 2, 3
_WANTED_ACCURACY, _PUBLISHED_ACCURACY = 92, 95
_METHODS = {"FGIM": "fgim", "FGIM, checking each text (auto)": "auto"}


class _Corpus:
    def __init__(self, bench: Workbench, name: str) -> None:
        self.bench, self.name = bench, name
        self.splits = {part: corpora.style_split(bench.data, name, part) for part in ("test", "dev")}
        held = set(self.splits["dev"].sources)
        examples = corpora.style_examples(bench.data, name)
        self.examples = {style: [text for text in texts if text not in held] for style, texts in examples.items()}

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        judge, fluency = NgramJudge(self.examples), NgramLanguageModel([*chain(*self.examples.values())], order=2)
        return {
            part: Scorer(split.sources, split.references, judge, split.targets, fluency, lowercase=True)
            for part, split in self.splits.items()
        }

    def model(self, variant: str = "", schedule: str = "", all_labels: bool = False, **shape: Any) -> Rewriter:
        """`variant` ends its name, and `schedule` that of its epochs in the scale."""
        bench, name = self.bench, f"{self.name}-wang{variant}"
        folder = bench.autoencoder(
            f"{name}-autoencoder",
            lambda: [*chain(*self.examples.values())],
            preset="wang",
            epochs=bench.scale.epochs[f"wang-{self.name}{schedule}"],
            **{"latent_size": bench.scale.wang_latent} | shape,
        )
        most = None if all_labels else bench.scale.wang_labelled
        labelled = {style: texts[:most] for style, texts in self.examples.items()}
        return bench.model(name, lambda: {"styles": labelled, "autoencoder": folder, "preset": "wang"})

    def score(self, rewriter: Rewriter, part: str, **settings: Any) -> dict[str, Any]:
        split = self.splits[part]
        outputs = rewrite_each(rewriter, split.sources, split.targets, protect=False, **settings)  # as published
        return _published_scores(self.scorers[part](outputs))

    def tuned(self, rewriter: Rewriter, method: str, wanted: float = _WANTED_ACCURACY) -> dict[str, Any]:
        """At the least strength that is accurate enough on dev, or else the most accurate."""
        accuracies = {}
        for strength in _STRENGTHS:
            accuracies[strength] = self.score(rewriter, "dev", method=method, strength=strength)["accuracy"]
            if not max(accuracies.values()) - 5 < accuracies[strength] < wanted:
                break
        best = max(accuracies, key=accuracies.__getitem__)
        record = {"reconstruction_bleu": rewriter.training_record["reconstruction_bleu"]}
        return self.score(rewriter, "test", method=method, strength=best) | record | {"setting": f"strength {best:g}"}

    def by_method(self, variant: str, model: Callable[[], Rewriter], wanted: float) -> Findings:
        def measure(method: str) -> dict[str, Any]:
            return self.tuned(model(), method, wanted)

        rows = {
            name: self.bench.result(f"{self.name}-wang{variant}-{method}", partial(measure, method))
            for name, method in _METHODS.items()
        }
        return self.beside_baselines(rows)

    def beside_baselines(self, rows: dict[str, dict[str, Any]]) -> Findings:
        return Findings(rows | self.bench.result(f"{self.name}-wang-baselines", self.baselines))

    def baselines(self) -> dict[str, Any]:
        scorer = self.scorers["test"]
        human = _published_scores(scorer(scorer.references[0])) | {"bleu": ""}
        return {"Human references": human, "Copy": _published_scores(scorer(scorer.sources))}


def _published_scores(scores: dict[str, Any]) -> dict[str, Any]:
    return {key: scores[key] for key in ("bleu", "perplexity", "accuracy", "self_bleu") if key in scores}


def table(bench: Workbench, corpus: str) -> Findings:
    """The Transformer with FGIM, at one strength for all sentences and at the least for each."""
    own = _Corpus(bench, corpus)
    return own.by_method("", own.model, _WANTED_ACCURACY)


def with_fixed_embeddings(bench: Workbench, corpus: str) -> Findings:
    """As `table`, with one layer and with token vectors from co-occurrence counts, at the paper's accuracy."""
    own = _Corpus(bench, corpus)
    model = partial(own.model, "-fixed", "-fixed", all_labels=True, layers=1, fixed_embeddings=True)
    return own.by_method("-fixed", model, _PUBLISHED_ACCURACY)


def ablation(bench: Workbench, corpus: str) -> Findings:
    """Half and twice the latent size, and one layer, all for the same number of epochs."""
    own, size = _Corpus(bench, corpus), bench.scale.wang_latent

    def measure(latent: int, layers: int) -> dict[str, Any]:
        return own.tuned(own.model(f"-{latent}-{layers}", "-ablation", latent_size=latent, layers=layers), "fgim")

    rows = {
        f"Latent {latent}, {layers} layer{'s' * (layers > 1)}": bench.result(
            f"{corpus}-wang-{latent}-{layers}", partial(measure, latent, layers)
        )
        for latent, layers in ((size, 2), (size // 2, 2), (size, 1), (2 * size, 2))
    }
    return own.beside_baselines(rows)
