"""Many mappings on one model's vectors, which are encoded once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import nn

from emb2emb_fast.experiments.workbench import Workbench
from emb2emb_fast.latent.classifiers import new_discriminator
from emb2emb_fast.latent.mappings import new_mapping
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.training import latent_models
from emb2emb_fast.training.embeddings import Embeddings, chunk_size
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.recipes import choose_recipe


class Grid:
    """`texts` have the styles `labels`, or without labels are each source followed by its target."""

    def __init__(self, bench: Workbench, rewriter: Rewriter, texts: Sequence[str], labels: Sequence[int] = ()) -> None:
        self.rewriter, self._bench, self._texts = rewriter, bench, texts
        self._model: Any = rewriter._model
        self._labels = torch.tensor(labels).float()[:, None]

    @cached_property
    def _z(self) -> Embeddings:
        size = chunk_size(self._model)
        batches = (self._model.encode(self._texts[at : at + size]) for at in range(0, len(self._texts), size))
        return Embeddings(self._model, batches, self._bench.out)

    def fit(self, kind: str = "offsetnet", **weights: Any) -> None:
        """Replace the rewriter's mappings and discriminator. `weights` are the loss's."""
        model, scale, size = self._model, self._bench.scale, self._model.autoencoder.latent_size
        recipe, run = replace(choose_recipe(scale.preset, 1, None), **weights), Run(None, 0, self._bench.progress)
        run.plan({"mapping": 1, "mappings": 1})
        run.reseed("grid")
        model.discriminator = new_discriminator(size).to(model.device)
        if model.styles:
            model.mappings = nn.ModuleList(new_mapping(kind, 1, size) for _ in model.styles).to(model.device)
            latent_models.train_style_mappings(run, model, self._z, self._labels, recipe, scale.epochs["style-mapping"])
        else:
            model.mapping = new_mapping(kind, 1, size).to(model.device)
            latent_models.train_pair_mapping(run, model, self._z, recipe, scale.epochs["pair-mapping"])
        model.requires_grad_(False)
