"""Rewriting texts with a trained model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.autoencoders.base import Autoencoder
from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.beam_search import MAX_BEAM
from emb2emb_fast.ops.checks import check_count
from emb2emb_fast.rewriting import pair_methods, style_methods
from emb2emb_fast.rewriting.aspects import Goal
from emb2emb_fast.rewriting.documents import BATCH, Part, assemble
from emb2emb_fast.rewriting.folder import check_vacant
from emb2emb_fast.rewriting.model import Model
from emb2emb_fast.rewriting.pair_model import PairModel
from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.rewriting.storage import attach_autoencoder, load_model, save_model
from emb2emb_fast.rewriting.style_model import StyleModel
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.limits import checked_texts
from emb2emb_fast.text.sentences import split_passages

_MAX_STRENGTH = 10.0


class Rewriter:
    """Rewrites text into any of a model's styles, or as its pairs did. Get one from `Rewriter.load` or `train`."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def load(
        cls,
        folder: PathLike | None = None,
        device: str | torch.device | None = None,
        autoencoder: Autoencoder | None = None,
    ) -> "Rewriter":
        """Load a model folder or a Hugging Face Hub name, or by default the bundled Yelp sentiment model.

        A model that was trained on your own `autoencoder` needs it again, and refuses any other.
        """
        model = load_model(folder).to(usable_device(device))
        attach_autoencoder(model, autoencoder)
        return cls(model)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        check_vacant(Path(folder), overwrite, "overwrite=True")
        save_model(self._model, folder)

    @property
    def styles(self) -> list[str]:
        """With several aspects each reads "aspect=value". A model trained on pairs has none."""
        return list(self._model.styles)

    @property
    def methods(self) -> list[str]:
        return list(self._model.methods)

    @property
    def autoencoder(self) -> Any:
        return self._model.autoencoder

    @property
    def classifier(self) -> nn.Module:
        """From z to the second style's logit, or with more than two styles to one logit each; aspect by aspect."""
        return self._part("classifier")

    @property
    def discriminator(self) -> nn.Module:
        """From z to the logit that the encoder made it."""
        return self._part("discriminator")

    def mapping(self, to: str | None = None) -> nn.Module:
        """The network that moves z into a style, or from a pair's source to its target."""
        model = self._model
        return (
            model.mappings[model.aspects.aims(to)[0].style] if isinstance(model, StyleModel) else self._part("mapping")
        )

    def mean_offset(self, to: str | None = None) -> Tensor:
        """The mean vector of a style less that of its aspect's others, or of the targets less the sources'."""
        model = self._model
        if isinstance(model, StyleModel):
            return model.mean_offsets[model.aspects.aims(to)[0].style].clone()
        return self._part("mean_offset").clone()

    def rewrite(
        self, texts: Iterable[str], to: Goal = None, method: str = "auto", strength: float = 1.0, beam: int = 1
    ) -> list[str]:
        """Rewrite each text, which may hold many sentences.

        `to` is a style, a number between two styles, or {aspect: value}; the other aspects are held. A greater
        `strength` gives up more of the source for more style. A `beam` above 1 decodes by beam search, or widens
        the search of `auto`.
        """
        return [result.text for result in self.stream(texts, to, method, strength, beam)]

    def search(
        self, texts: Iterable[str], to: Goal = None, method: str = "auto", strength: float = 1.0, beam: int = 1
    ) -> list[Rewrite]:
        """As `rewrite`, with the success and confidence of each text and of each of its sentences."""
        return list(self.stream(texts, to, method, strength, beam))

    def stream(
        self, texts: Iterable[str], to: Goal = None, method: str = "auto", strength: float = 1.0, beam: int = 1
    ) -> Iterator[Rewrite]:
        """As `search`, holding only one batch at a time. The settings are checked at once."""
        model = self._model
        rewrite: Callable[..., None]
        if isinstance(model, StyleModel):
            rewrite = partial(style_methods.rewrite_texts, model, aims=model.aspects.aims(to))
        elif not isinstance(model, PairModel):
            raise InputError("this model is only an autoencoder; train on it with --autoencoder")
        elif to:
            raise InputError(f"a model trained on pairs has no styles to aim for, got {to!r}")
        else:
            rewrite = partial(pair_methods.rewrite_texts, model)
        if method not in model.methods:
            raise InputError(f"unknown method {method!r}; this model has {', '.join(model.methods)}")
        if not 0 <= strength <= _MAX_STRENGTH:
            raise InputError(f"strength must lie in 0..{_MAX_STRENGTH:g}, got {strength}")
        check_count("beam", beam, MAX_BEAM)
        return self._results(checked_texts(texts), partial(rewrite, method=method, strength=strength, beam=beam))

    def explain(
        self,
        text: str,
        to: Goal = None,
        method: str = "auto",
        strengths: Sequence[float] = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3),
    ) -> list[tuple[float, Rewrite]]:
        """One text's path from weak to strong: each strength with its rewrite."""
        return [(strength, self.search([text], to, method, strength)[0]) for strength in strengths]

    def _part(self, name: str) -> Any:
        if not hasattr(self._model, name):
            raise InputError(f"this model has no {name.replace('_', ' ')}")
        return getattr(self._model, name)

    def _results(self, texts: Iterable[str], rewrite: Callable[..., None]) -> Iterator[Rewrite]:
        for batch in self._batches(texts):
            with torch.no_grad(), torch.autocast(self._model.device.type, enabled=False):
                rewrite([parts for _, parts in batch])
            yield from (assemble(text, parts) for text, parts in batch)

    def _batches(self, texts: Iterable[str]) -> Iterator[list[tuple[str, list[Part]]]]:
        batch, size = [], 0
        for text in texts:
            parts = [Part(text, passage) for passage in split_passages(text, self._model.config.passage_words)]
            batch.append((text, parts))
            if (size := size + max(len(parts), 1)) >= BATCH:
                yield batch
                batch, size = [], 0
        yield batch


def usable_device(device: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=device or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {str(device)!r}: {str(error).splitlines()[0][:120]}") from error
