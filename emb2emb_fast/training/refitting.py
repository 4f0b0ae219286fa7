"""Many mappings on one model's vectors, which are encoded once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from torch import nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.classifiers import new_discriminator
from emb2emb_fast.latent.mappings import check_mapping, new_mapping
from emb2emb_fast.models.config import MappingConfig
from emb2emb_fast.models.pairs import Emb2EmbModel
from emb2emb_fast.models.styles import StyleModel
from emb2emb_fast.randomness import own_random_state
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.limits import check_texts
from emb2emb_fast.text.styles import find_style
from emb2emb_fast.training import latent_models
from emb2emb_fast.training.embeddings import Embeddings, chunk_size
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.recipes import check_preset, choose_recipe


class MappingRefitter:
    """Trains a rewriter's mappings and discriminator anew, in place, as often as a comparison needs.

    Args:
        rewriter: A model of named styles, or an Emb2Emb model of pairs.
        texts: The training texts; for pairs, each source followed by its target.
        styles: For a model of styles, that of each text.
        preset: The recipe, as for `train`.
        scratch: A folder for the vectors' temporary file.
        progress: Show it on standard error.
    """

    def __init__(
        self,
        rewriter: Rewriter,
        texts: Sequence[str],
        styles: Sequence[str] = (),
        *,
        preset: str = "standard",
        scratch: PathLike | None = None,
        progress: bool = False,
    ) -> None:
        model = rewriter._model
        if not (isinstance(model, Emb2EmbModel) or (isinstance(model, StyleModel) and len(model.aspects.all) == 1)):
            raise InputError("only an Emb2Emb model of pairs, or a model of one aspect's styles, can be refitted")
        self._texts = check_texts(texts)
        fits = len(styles) == len(self._texts) if model.styles else not styles and len(self._texts) % 2 == 0
        if not fits or not self._texts:
            raise InputError("give a style for each text, or for a model of pairs each source and then its target")
        check_preset(preset)
        self.rewriter = rewriter
        self._model: StyleModel | Emb2EmbModel = model
        numbers = {name: find_style(name, model.styles) for name in set(styles)}
        self._labels = torch.tensor([numbers[name] for name in styles]).float()[:, None]
        self._recipe = choose_recipe(preset, 1, None)
        self._scratch = None if scratch is None else Path(scratch)
        self._progress = progress

    def fit(
        self, mapping: str = "offsetnet", *, epochs: float, style_weight: float = 0.5, adversarial_weight: float = 0.008
    ) -> None:
        """Train for `epochs`, always from the same seed. The methods' multipliers stay as they were.

        `mapping`, `style_weight` and `adversarial_weight` are as for `train`.
        """
        check_mapping(mapping, 1)
        model, size = self._model, self._model.autoencoder.latent_size
        recipe = replace(self._recipe, style_weight=style_weight, adversarial_weight=adversarial_weight)
        with own_random_state(model.device), torch.enable_grad():
            run = Run(None, 0, self._progress)
            run.plan({"mapping": 1, "mappings": 1})
            run.reseed("grid")
            model.discriminator = new_discriminator(size).to(model.device)
            if isinstance(model, StyleModel):
                model.mappings = nn.ModuleList(new_mapping(mapping, 1, size) for _ in model.styles).to(model.device)
                latent_models.train_style_mappings(run, model, self._z, self._labels, recipe, epochs)
            else:
                model.mapping = new_mapping(mapping, 1, size).to(model.device)
                latent_models.train_pair_mapping(run, model, self._z, recipe, epochs)
        model.config.components.mapping = MappingConfig(mapping, 1)
        model.eval().requires_grad_(False)

    @cached_property
    def _z(self) -> Embeddings:
        size = chunk_size(self._model)
        batches = (self._model.encode(self._texts[at : at + size]) for at in range(0, len(self._texts), size))
        return Embeddings(self._model, batches, self._scratch)
