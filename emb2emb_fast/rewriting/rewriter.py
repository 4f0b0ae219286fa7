"""Rewriting texts into a style."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import nn

from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder
from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.beam_search import MAX_BEAM
from emb2emb_fast.ops.checks import check_count
from emb2emb_fast.rewriting import folder as storage
from emb2emb_fast.rewriting.documents import Part, assemble, choose_parts
from emb2emb_fast.rewriting.methods import METHODS, rewrite_parts
from emb2emb_fast.rewriting.model import Model
from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.limits import checked_texts
from emb2emb_fast.text.sentences import split_passages
from emb2emb_fast.text.styles import find_style

_BATCH = 512  # passages
_MAX_STRENGTH = 10.0


class Rewriter:
    """Rewrites text into any of a model's styles. Get one from `Rewriter.load` or from `train`."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def load(cls, folder: PathLike | None = None, device: str | torch.device | None = None) -> "Rewriter":
        """Load a model folder, or by default the bundled Yelp sentiment model."""
        return cls(storage.load_model(storage.BUNDLED if folder is None else folder).to(usable_device(device)))

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        if not overwrite and storage.holds_model(Path(folder)):
            raise InputError(f"{folder} already holds a model; pass overwrite=True to replace it")
        storage.save_model(self._model, folder)

    @property
    def styles(self) -> list[str]:
        return list(self._model.config.styles)

    @property
    def autoencoder(self) -> LSTMAutoencoder:
        return self._model.autoencoder

    @property
    def classifier(self) -> nn.Module:
        """From z to the second style's logit, or with more than two styles to one logit each."""
        return self._model.classifier

    @property
    def discriminator(self) -> nn.Module:
        """From z to the logit that the encoder made it."""
        return self._model.discriminator

    def mapping(self, to: str) -> nn.Module:
        """The OffsetNet that moves z into a style."""
        return self._model.mappings[find_style(to, self.styles)]

    def rewrite(
        self, texts: Iterable[str], to: str | None = None, method: str = "auto", strength: float = 1.0, beam: int = 1
    ) -> list[str]:
        """Rewrite each text, which may hold many sentences, into the style `to`.

        A greater `strength` gives up more of the source for more style. A `beam` above 1 decodes by beam
        search, or widens the search of `auto`.
        """
        return [result.text for result in self.stream(texts, to, method, strength, beam)]

    def search(
        self, texts: Iterable[str], to: str | None = None, method: str = "auto", strength: float = 1.0, beam: int = 1
    ) -> list[Rewrite]:
        """As `rewrite`, with the success and confidence of each text and of each of its sentences."""
        return list(self.stream(texts, to, method, strength, beam))

    def stream(
        self, texts: Iterable[str], to: str | None = None, method: str = "auto", strength: float = 1.0, beam: int = 1
    ) -> Iterator[Rewrite]:
        """As `search`, holding only one batch at a time. The settings are checked at once."""
        style = find_style(to, self.styles)
        if method not in METHODS:
            raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
        if not 0 <= strength <= _MAX_STRENGTH:
            raise InputError(f"strength must lie in 0..{_MAX_STRENGTH:g}, got {strength}")
        check_count("beam", beam, MAX_BEAM)
        return (
            result
            for batch in self._batches(checked_texts(texts))
            for result in self._rewrite_batch(batch, style, method, strength, beam)
        )

    def explain(
        self,
        text: str,
        to: str | None = None,
        method: str = "auto",
        strengths: Sequence[float] = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3),
    ) -> list[tuple[float, Rewrite]]:
        """One text's path from weak to strong: each strength with its rewrite."""
        return [(strength, self.search([text], to, method, strength)[0]) for strength in strengths]

    def _batches(self, texts: Iterable[str]) -> Iterator[list[tuple[str, list[Part]]]]:
        batch, size = [], 0
        for text in texts:
            parts = [Part(text, passage) for passage in split_passages(text, self._model.config.passage_words)]
            batch.append((text, parts))
            if (size := size + max(len(parts), 1)) >= _BATCH:
                yield batch
                batch, size = [], 0
        yield batch

    def _rewrite_batch(
        self, batch: list[tuple[str, list[Part]]], style: int, method: str, strength: float, beam: int
    ) -> list[Rewrite]:
        model, parts = self._model, [part for _, parts in batch for part in parts]
        with torch.no_grad(), torch.autocast(model.device.type, enabled=False):
            for group in _groups(parts):
                for part, odds in zip(group, model.style_odds([part.forms for part in group], style), strict=True):
                    part.odds = odds
            for _, own_parts in batch:
                choose_parts(own_parts)
            for group in _groups([part for part in parts if part.chosen and strength > 0]):
                rewrite_parts(model, group, style, method, strength, beam)
        return [assemble(text, own_parts) for text, own_parts in batch]


def _groups(parts: list[Part]) -> Iterator[list[Part]]:
    return (parts[at : at + _BATCH] for at in range(0, len(parts), _BATCH))


def usable_device(device: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=device or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {str(device)!r}: {str(error).splitlines()[0][:120]}") from error
