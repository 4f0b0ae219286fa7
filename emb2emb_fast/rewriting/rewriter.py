"""Rewriting texts with a trained model."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import repeat
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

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
from emb2emb_fast.rewriting.targets import Aims, Task, check_one_each, with_own_aims
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.limits import checked_texts, column_values, is_missing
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
        self,
        texts: Iterable[str],
        to: Goal = None,
        method: str = "auto",
        strength: float = 1.0,
        beam: int = 1,
        *,
        to_each: Iterable[Goal] | None = None,
        missing: str = "error",
        progress: bool = False,
    ) -> list[str]:
        """Rewrite each text, which may hold many sentences. `texts` is a list, or one column of a table.

        `to` is a style, a number between two styles, or {aspect: value}; the other aspects are held. `to_each`
        gives such a target for each text instead. A greater `strength` gives up more of the source for more style.
        A `beam` above 1 decodes by beam search, or widens the search of `auto`.

        With `missing="keep"`, a None or NaN among the texts comes back as it is, and so does a text with no target.
        """
        values = list(column_values(texts))
        results = self.stream(values, to, method, strength, beam, to_each=to_each, missing=missing, progress=progress)
        return [value if is_missing(value) else result.text for result, value in zip(results, values, strict=True)]

    def search(
        self,
        texts: Iterable[str],
        to: Goal = None,
        method: str = "auto",
        strength: float = 1.0,
        beam: int = 1,
        *,
        to_each: Iterable[Goal] | None = None,
        missing: str = "error",
        progress: bool = False,
    ) -> list[Rewrite]:
        """As `rewrite`, with the success and confidence of each text and sentence. A missing text counts as blank."""
        return list(self.stream(texts, to, method, strength, beam, to_each=to_each, missing=missing, progress=progress))

    def stream(
        self,
        texts: Iterable[str],
        to: Goal = None,
        method: str = "auto",
        strength: float = 1.0,
        beam: int = 1,
        *,
        to_each: Iterable[Goal] | None = None,
        missing: str = "error",
        progress: bool = False,
    ) -> Iterator[Rewrite]:
        """As `search`, holding only one batch at a time. The settings are checked at once."""
        model = self._model
        if not isinstance(model, StyleModel | PairModel):
            raise InputError("this model is only an autoencoder; train on it with --autoencoder")
        if missing not in ("error", "keep"):
            raise InputError(f'missing must be "error" or "keep", got {missing!r}')
        keep = missing == "keep"
        checked = checked_texts(texts, missing_as_blank=keep, if_missing='pass missing="keep" to leave it as it is')
        if to_each is None:
            tasks: Iterable[Task] = zip(checked, repeat(_aims(model, to)))
        elif to is not None:
            raise InputError("give either one target for all (to) or one for each text (to_each), not both")
        elif not isinstance(model, StyleModel):
            raise InputError("a model trained on pairs has no styles to aim for")
        else:
            if isinstance(texts, Sized) and isinstance(to_each, Sized) and not isinstance(to_each, str):
                check_one_each(len(texts), len(to_each))
            tasks = with_own_aims(checked, column_values(to_each, "to_each"), model.aspects, keep)
        if method not in model.methods:
            raise InputError(f"unknown method {method!r}; this model has {', '.join(model.methods)}")
        if not 0 <= strength <= _MAX_STRENGTH:
            raise InputError(f"strength must lie in 0..{_MAX_STRENGTH:g}, got {strength}")
        check_count("beam", beam, MAX_BEAM)
        results = self._results(tasks, method, strength, beam)
        if not progress:
            return results
        return iter(tqdm(results, total=len(texts) if isinstance(texts, Sized) else None, unit=" texts"))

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

    def _results(self, tasks: Iterable[Task], method: str, strength: float, beam: int) -> Iterator[Rewrite]:
        model = self._model
        for batch in self._batches(tasks):
            groups: dict[Aims, list[list[Part]]] = {}
            for _, aims, parts in batch:
                if aims is not None:
                    groups.setdefault(aims, []).append(parts)
            with torch.no_grad(), torch.autocast(model.device.type, enabled=False):
                for aims, texts in groups.items():
                    if isinstance(model, StyleModel):
                        style_methods.rewrite_texts(model, texts, aims, method, strength, beam)
                    elif isinstance(model, PairModel):
                        pair_methods.rewrite_texts(model, texts, method, strength, beam)
            yield from (assemble(text, parts) for text, _, parts in batch)

    def _batches(self, tasks: Iterable[Task]) -> Iterator[list[tuple[str, Aims | None, list[Part]]]]:
        batch, size = [], 0
        for text, aims in tasks:
            passages = [] if aims is None else split_passages(text, self._model.config.passage_words)
            batch.append((text, aims, [Part(text, passage) for passage in passages]))
            if (size := size + max(len(passages), 1)) >= BATCH:
                yield batch
                batch, size = [], 0
        yield batch


def _aims(model: StyleModel | PairModel, to: Goal) -> Aims:
    if isinstance(model, StyleModel):
        return model.aspects.aims(to)
    if to:
        raise InputError(f"a model trained on pairs has no styles to aim for, got {to!r}")
    return ()


def usable_device(device: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=device or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {str(device)!r}: {str(error).splitlines()[0][:120]}") from error
