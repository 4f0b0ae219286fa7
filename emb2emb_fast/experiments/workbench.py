"""What every experiment works with: its sizes, and a folder of finished models and results to resume from."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from emb2emb_fast import InputError, MappingRefitter, Rewriter, train
from emb2emb_fast.experiments.charts import Point
from emb2emb_fast.text.files import atomic_write


@dataclass(frozen=True)
class Scale:
    preset: str  # for Mai et al.'s experiments
    wiki_latent: int | None
    wang_latent: int
    sentences: int | None  # of each style, for Mai et al.'s experiments; None is all
    wang_labelled: int | None  # of each style, for the classifier; the autoencoder reads them all
    epochs: Mapping[str, float]
    adversarial_weights: Sequence[float]
    dev: int | None  # TurkCorpus sentences to tune on
    denoiser: str = "pretrained"


SCALES = {
    "small": Scale(
        preset="rotary",
        wiki_latent=1024,
        wang_latent=256,
        sentences=100_000,
        wang_labelled=20_000,
        epochs={"wiki": 1, "seq2seq": 1, "pair-mapping": 1, "style": 3, "style-mapping": 1, "denoiser": 2}
        | {"wang-yelp": 1.5, "wang-yelp-fixed": 2, "wang-amazon": 1, "wang-captions": 5}
        | {"wang-yelp-ablation": 0.3, "wang-amazon-ablation": 0.2, "wang-captions-ablation": 3},
        adversarial_weights=(0, 0.002, 0.008, 0.032, 0.128),
        dev=250,
    ),
    "paper": Scale(
        preset="paper",
        wiki_latent=1024,
        wang_latent=256,
        sentences=None,
        wang_labelled=None,
        epochs={"wiki": 100, "seq2seq": 20, "pair-mapping": 20, "style": 50, "style-mapping": 20, "denoiser": 3}
        | {"wang-yelp": 50, "wang-yelp-fixed": 50, "wang-amazon": 50, "wang-captions": 200}
        | {"wang-yelp-ablation": 50, "wang-amazon-ablation": 50, "wang-captions-ablation": 200},
        adversarial_weights=(0, *(0.001 * 2**power for power in range(10))),
        dev=None,
    ),
}


@dataclass
class Findings:
    rows: dict[str, dict[str, Any]]
    curves: dict[str, list[Point]] = field(default_factory=dict)
    axes: tuple[str, str] = ("self_bleu", "accuracy")
    published: Mapping[str, Point] = field(default_factory=dict)  # drawn beside the curves


@dataclass(frozen=True)
class Workbench:
    data: Path
    out: Path
    scale: Scale
    device: torch.device
    progress: bool

    def folder(self, name: str) -> Path:
        return self.out / "models" / name

    def name(self, corpus: str, *details: object) -> str:
        """For a model or a result of Mai et al.'s experiments. One from another preset is never taken for it."""
        return "-".join(
            f"{part:g}" if isinstance(part, float) else str(part) for part in (corpus, self.scale.preset, *details)
        )

    def model(self, name: str, settings: Callable[[], dict[str, Any]]) -> Rewriter:
        """Train the model with these arguments, unless it is there."""
        folder = self.folder(name)
        try:
            return Rewriter.load(folder, self.device)
        except InputError:
            self._announce(name)
        train(out=folder, device=self.device, progress=self.progress, **settings())
        return Rewriter.load(folder, self.device)

    def refitter(self, rewriter: Rewriter, texts: Sequence[str], styles: Sequence[str] = ()) -> MappingRefitter:
        preset = self.scale.preset
        return MappingRefitter(rewriter, texts, styles, preset=preset, scratch=self.out, progress=self.progress)

    def autoencoder(self, name: str, texts: Callable[[], list[str]], **settings: Any) -> Path:
        """The folder of a plain autoencoder that has seen no label."""
        self.model(name, lambda: {"unlabelled": texts(), "plain": True, **settings})
        return self.folder(name)

    def result(self, name: str, measure: Callable[[], Any]) -> Any:
        """What `measure` gives, which is kept as JSON."""
        path = self.out / "results" / f"{name}.json"
        if not path.exists():
            self._announce(name)
            content = json.dumps(measure(), indent=1)
            path.parent.mkdir(exist_ok=True)
            with atomic_write(path) as file:
                file.write(content.encode())
        return json.loads(path.read_bytes())

    def _announce(self, name: str) -> None:
        if self.progress:
            print(name, file=sys.stderr, flush=True)
