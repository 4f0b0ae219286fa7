"""Mai et al.'s supervised experiments: trained on Wikipedia's pairs, and scored on TurkCorpus."""

from collections.abc import Mapping
from functools import cached_property, partial
from itertools import chain
from typing import Any

from emb2emb_fast import MLP, OffsetNet, ResNet, Rewriter
from emb2emb_fast.evaluation.scorer import Scorer
from emb2emb_fast.experiments import corpora
from emb2emb_fast.experiments.workbench import Findings, Workbench

_SYSTEMS = "S2S-Scratch", "S2S-Pretrain", "S2S-MLP", "S2S-Freeze", "Emb2Emb"
_MAPPINGS = {"offsetnet": OffsetNet, "mlp": MLP, "resnet": ResNet}
_STRENGTHS = 0.5, 0.75, 1, 1.25, 1.5, 2
_LEAST_BLEU = 70  # without a floor, SARI would choose to delete ever more


class _Wikipedia:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self._sizes = bench, {"preset": bench.scale.preset, "latent_size": bench.scale.wiki_latent}
        splits = corpora.turkcorpus(bench.data, "dev", bench.scale.dev), corpora.turkcorpus(bench.data, "test")
        self.dev, self.test = (Scorer(split.sources, split.references, lowercase=True) for split in splits)

    @cached_property
    def texts(self) -> tuple[list[str], list[str], list[str]]:
        return corpora.wikipedia(self.bench.data)

    def model(self, system: str) -> Rewriter:
        return self.bench.model(self.bench.name("wiki", system), partial(self._settings, system))

    def _settings(self, system: str) -> dict[str, Any]:
        scale = self.bench.scale
        settings = {
            "pairs": self.texts[:2],
            "system": system,
            "plain": True,
            "preset": scale.preset,
            "epochs": scale.epochs["seq2seq"],
        }
        if system == "s2s-scratch":
            return settings | self._sizes
        distinct = list(dict.fromkeys(chain(*self.texts)))
        folder = self.bench.autoencoder(
            self.bench.name("wiki", "autoencoder"), lambda: distinct, epochs=scale.epochs["wiki"], **self._sizes
        )
        return settings | {"autoencoder": folder}


def score(scorer: Scorer, rewriter: Rewriter, **settings: Any) -> dict[str, Any]:
    """As published, names and numbers have no protection."""
    sources = [corpora.with_brackets(text) for text in scorer.sources]
    outputs = rewriter.rewrite(sources, protect=False, n=None, **settings)
    return scorer([corpora.with_bracket_names(text) for text in outputs])


def best_strength(dev: Mapping[float, Mapping[str, float]], sari: str) -> float:
    """That of the best SARI, of the variant named, among those whose BLEU is high enough."""
    return max(dev, key=lambda at: (min(dev[at]["bleu"], _LEAST_BLEU), dev[at][sari]))


def table(bench: Workbench) -> Findings:
    """Emb2Emb against its four sequence-to-sequence baselines (Table 1)."""
    wiki = _Wikipedia(bench)

    def system(name: str) -> dict[str, Any]:
        rewriter = wiki.model(name)
        record = rewriter.training_record
        times = {key: record[key] for key in ("epoch_seconds", "encoding_seconds") if key in record}
        return score(wiki.test, rewriter, method="offset" if name == "emb2emb" else "auto") | times

    def guided() -> dict[str, Any]:
        rewriter = wiki.model("emb2emb")
        dev = {strength: score(wiki.dev, rewriter, strength=strength) for strength in _STRENGTHS}
        best = best_strength(dev, "sari_sentence")
        return score(wiki.test, rewriter, strength=best) | {"setting": f"strength {best:g}"}

    def restored() -> dict[str, Any]:
        return score(wiki.test, wiki.model("emb2emb"), method="offset", strength=1e-6)

    rows = {name: bench.result(bench.name("wiki", name.lower()), partial(system, name.lower())) for name in _SYSTEMS}
    rows["Emb2Emb, guided decoding"] = bench.result(bench.name("wiki", "guided"), guided)
    rows["The autoencoder alone"] = bench.result(bench.name("wiki", "restored"), restored)
    return Findings(rows | {"Copy": wiki.test(wiki.test.sources)})


def ablation(bench: Workbench) -> Findings:
    """Each mapping at each weight of the adversarial term, on the dev set (Figures 4 and 7)."""
    wiki = _Wikipedia(bench)
    refitter = bench.refitter(wiki.model("emb2emb"), [*chain(*zip(*wiki.texts[:2], strict=True))])

    def measure(kind: str, weight: float) -> dict[str, Any]:
        refitter.fit(kind, epochs=bench.scale.epochs["pair-mapping"], adversarial_weight=weight)
        return score(wiki.dev, refitter.rewriter, method="offset")

    findings = Findings({}, axes=("adversarial_weight", "bleu"))
    for kind, network in _MAPPINGS.items():
        for weight in bench.scale.adversarial_weights:
            scores = bench.result(bench.name("wiki", kind, weight), partial(measure, kind, weight))
            findings.rows[f"{network.__name__}, λ_adv {weight:g}"] = scores
            findings.curves.setdefault(network.__name__, []).append({"adversarial_weight": weight, **scores})
    findings.rows["Copy"] = wiki.dev(wiki.dev.sources)
    return findings
