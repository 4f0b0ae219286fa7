"""Rewriting texts with a trained model."""

import warnings
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import repeat
from pathlib import Path
from typing import Literal, overload

import torch
from torch import Tensor, nn
from tqdm import tqdm
from typing_extensions import TypedDict, Unpack

from emb2emb_fast.autoencoders.base import Autoencoder, AutoencoderModule
from emb2emb_fast.devices import usable_device
from emb2emb_fast.errors import InputError
from emb2emb_fast.models.aspects import Aspects
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.models.folder import check_vacant, find_folder
from emb2emb_fast.models.pairs import Emb2EmbModel, PairModel
from emb2emb_fast.models.storage import attach_autoencoder, blaming_the_config, load_model, save_model
from emb2emb_fast.models.styles import StyleModel
from emb2emb_fast.ops.beam_search import MAX_BEAM
from emb2emb_fast.ops.checks import check_count
from emb2emb_fast.rewriting.checkers.table import new_checker
from emb2emb_fast.rewriting.editors.table import find_method, new_editor
from emb2emb_fast.rewriting.pipeline import Pipeline
from emb2emb_fast.rewriting.protocols import Checker, Editor, Options
from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.rewriting.targets import (
    SourceStyles,
    Task,
    To,
    check_one_each,
    parse_source_styles,
    parse_targets,
    with_own_targets,
)
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.limits import checked_texts, column_values, is_missing
from emb2emb_fast.text.passages import Reader

MAX_N = 32
_MAX_STRENGTH = 10.0


class _Keywords(TypedDict, total=False):
    """Those of `Rewriter.stream`, but for `n`."""

    to_each: Iterable[To] | None
    from_style: To
    keep: Iterable[str] | None
    ban: Iterable[str] | None
    protect: bool
    missing: str
    progress: bool


class Rewriter:
    """Rewrites text into any of a model's styles, or as its pairs did. Get one from `Rewriter.load` or `train`.

    Attributes:
        checker: What selects the passages to edit and judges the results. It may be replaced.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        config = model.config
        # These are made now, so that a wrong setting is refused as a folder loads.
        self._editors = {name: new_editor(model, method) for name, method in config.methods.items()}
        self.checker: Checker | None = new_checker(model, config.checker) if config.checker else None

    @classmethod
    def load(
        cls,
        folder: PathLike | None = None,
        device: str | torch.device | None = None,
        autoencoder: Autoencoder | None = None,
        *,
        revision: str | None = None,
    ) -> "Rewriter":
        """Load a model. One whose training ended in a failed verdict loads with a warning.

        Args:
            folder: A model folder, "owner/name" on the Hugging Face Hub, or "sentiment" or "detox", which are shipped
                and download their base. By default the bundled Yelp model, which needs no network.
            device: A torch device; by default the CPU.
            autoencoder: Your own, if the model was trained on it. Any other is refused.
            revision: Of a model on the Hub: a commit, a tag or a branch.

        Example:
            >>> ef.Rewriter.load().styles
            ['negative', 'positive']
        """
        path = find_folder(folder, revision)
        model = load_model(path).to(usable_device(device))
        if isinstance(model, DenoisingModel):
            model.load_base()
        attach_autoencoder(model, autoencoder)
        if model.config.training.get("passed") is False:
            warnings.warn(f"training's verdict on {path}: {model.config.training.get('verdict')}", stacklevel=2)
        with blaming_the_config(path):
            return cls(model)

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write the model and its card into `folder`. A model that is there is replaced only with `overwrite`."""
        check_vacant(Path(folder), overwrite, "overwrite=True")
        save_model(self._model, folder)

    @property
    def styles(self) -> list[str]:
        """With several aspects each reads "aspect=value". A model trained on pairs has none."""
        return list(self._model.styles)

    @property
    def methods(self) -> list[str]:
        """The names that `method` takes. The default is "auto"."""
        return list(self._model.config.methods)

    @property
    def training_record(self) -> dict[str, object]:
        """What training measured."""
        return dict(self._model.config.training)

    @property
    def autoencoder(self) -> AutoencoderModule:
        """`encode(texts)` gives vectors [B, d], and `decode(z, beam=1)` gives B texts."""
        return self._model.autoencoder

    @property
    def classifier(self) -> nn.Module:
        """From z to the second style's logit, or with more than two styles to one logit each; aspect by aspect."""
        if not isinstance(self._model, StyleModel):
            raise InputError("this model has no classifier")
        return self._model.classifier

    @property
    def discriminator(self) -> nn.Module:
        """From z to the logit that the encoder made it."""
        if not isinstance(self._model, StyleModel | Emb2EmbModel):
            raise InputError("this model has no discriminator")
        return self._model.discriminator

    def mapping(self, to: str | None = None) -> nn.Module:
        """The network that moves z [B, d] into the style `to`, or from a pair's source to its target."""
        model = self._model
        if isinstance(model, StyleModel):
            return model.mappings[parse_targets(model.aspects, to)[0].style]
        if isinstance(model, DenoisingModel):
            raise InputError("this model's mapping works only with its decoder's adapter; use rewrite")
        if not isinstance(model, PairModel):
            raise InputError("this model has no mapping")
        return model.mapping

    def mean_offset(self, to: str | None = None) -> Tensor:
        """The mean z [d] of the style `to` less that of its aspect's others, or of the targets less the sources'."""
        model = self._model
        if isinstance(model, StyleModel):
            return model.mean_offsets[parse_targets(model.aspects, to)[0].style].clone()
        if not isinstance(model, Emb2EmbModel):
            raise InputError("this model has no mean offset")
        return model.mean_offset.clone()

    @overload
    def rewrite(
        self,
        texts: Iterable[str],
        to: To = ...,
        method: str | Editor = ...,
        strength: float = ...,
        beam: int = ...,
        *,
        n: Literal[None] = ...,
        **keywords: Unpack[_Keywords],
    ) -> list[str]: ...

    @overload
    def rewrite(
        self,
        texts: Iterable[str],
        to: To = ...,
        method: str | Editor = ...,
        strength: float = ...,
        beam: int = ...,
        *,
        n: int,
        **keywords: Unpack[_Keywords],
    ) -> list[list[str]]: ...

    def rewrite(
        self,
        texts: Iterable[str],
        to: To = None,
        method: str | Editor = "auto",
        strength: float = 1.0,
        beam: int = 1,
        *,
        n: int | None = None,
        **keywords: Unpack[_Keywords],
    ) -> list[str] | list[list[str]]:
        """Each text's rewrite, or given `n` a list of up to that many, best first. `stream` has the arguments.

        With `missing="keep"`, a None or NaN among the texts comes back as it is.

        Example:
            >>> ef.Rewriter.load().rewrite(["The soup was terrible."], to="positive")
            ['The soup was great.']
        """
        values = list(column_values(texts))
        results = self.stream(values, to, method, strength, beam, n=n, **keywords)
        versions = [
            [value] if is_missing(value) else [own.text for own in (result, *result.alternatives)]
            for result, value in zip(results, values, strict=True)
        ]
        return [own[0] for own in versions] if n is None else versions

    def search(
        self,
        texts: Iterable[str],
        to: To = None,
        method: str | Editor = "auto",
        strength: float = 1.0,
        beam: int = 1,
        *,
        n: int | None = None,
        **keywords: Unpack[_Keywords],
    ) -> list[Rewrite]:
        """Each text's `Rewrite`: its edits, its success or the reason, and its alternatives. See `stream`.

        Example:
            >>> (result,) = ef.Rewriter.load().search(["The soup was terrible."], to="positive", n=3)
            >>> result.success, result.edits, len(result.alternatives)
            (True, (Edit(start=13, stop=21, replacement='...'),), 2)
        """
        return list(self.stream(texts, to, method, strength, beam, n=n, **keywords))

    rewrite_detailed = search

    def stream(
        self,
        texts: Iterable[str],
        to: To = None,
        method: str | Editor = "auto",
        strength: float = 1.0,
        beam: int = 1,
        *,
        n: int | None = None,
        to_each: Iterable[To] | None = None,
        from_style: To = None,
        keep: Iterable[str] | None = None,
        ban: Iterable[str] | None = None,
        protect: bool = True,
        missing: str = "error",
        progress: bool = False,
    ) -> Iterator[Rewrite]:
        """As `search`, holding only one batch at a time. The settings are checked at once.

        Args:
            texts: A list, or one column of a table. Each text may hold many sentences.
            to: A style, a number between two styles, or {aspect: value}; the other aspects are held.
            method: One of `methods`, an editor's name, or an `Editor` of your own.
            strength: From 0 to 10. A greater one gives up more of the source for more style.
            beam: Above 1, the plain methods decode by beam search. `auto` has a beam of its own, which this may widen.
            n: The most rewrites of each text, the alternatives included.
            to_each: A target for each text, in place of `to`.
            from_style: The style that the texts are known to have, or "other" for any but their target.
            keep: Words and phrases that stay as they are, in any letter case.
            ban: Words and phrases that no edit may write.
            protect: Whether markup, names, numbers and text in other languages are left alone.
            missing: "keep" takes a None or NaN as a blank text, and leaves a text with no target as it is.
            progress: Show a bar on standard error.
        """
        model = self._model
        if self.checker is None:
            raise InputError("this model is only an autoencoder; train a model on it, as that one's autoencoder")
        tasks = self._tasks(texts, to, to_each, missing)
        if not 0 <= strength <= _MAX_STRENGTH:
            raise InputError(f"strength must lie in 0..{_MAX_STRENGTH:g}, got {strength}")
        check_count("beam", beam, MAX_BEAM)
        n = 1 if n is None else n
        check_count("n", n, MAX_N)

        editor, checked = self._editor(method)
        plain_reader = Reader(model.config.text, model.vocabulary.words, protect=protect)
        banned = plain_reader.phrases(ban, "ban")
        # A phrase, unlike a word, cannot be kept out of a search, so there must be others to fall back on.
        count = max(n, checked, 8 if any(len(phrase) > 1 for phrase in banned) else 1)
        pipeline = Pipeline(
            reader=Reader(model.config.text, model.vocabulary.words, plain_reader.phrases(keep, "keep"), protect),
            editor=editor,
            checker=self.checker,
            options=Options(strength, beam, count, tuple(phrase[0] for phrase in banned if len(phrase) == 1)),
            checked=checked,
            n=n,
            ban=banned,
            source_styles=self._source_styles(from_style),
            device=model.device,
        )
        results = pipeline.run(tasks)
        if not progress:
            return results
        return iter(tqdm(results, total=len(texts) if isinstance(texts, Sized) else None, unit=" texts"))

    def explain(
        self,
        text: str,
        to: To = None,
        method: str | Editor = "auto",
        strengths: Sequence[float] = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3),
        **keywords: Unpack[_Keywords],
    ) -> list[tuple[float, Rewrite]]:
        """One text's path from weak to strong: each of `strengths` with its rewrite. See `stream`."""
        return [(strength, self.search([text], to, method, strength, **keywords)[0]) for strength in strengths]

    @property
    def _aspects(self) -> Aspects | None:
        return self._model.aspects if isinstance(self._model, StyleModel | DenoisingModel) else None

    def _editor(self, method: str | Editor) -> tuple[Editor, int]:
        """And how many of its candidates the checker may choose among."""
        if not isinstance(method, str) and hasattr(method, "propose"):
            return method, 1
        name = str(method)
        config = find_method(self._model, name)
        if name not in self._editors:
            self._editors[name] = new_editor(self._model, config)
        return self._editors[name], config.checked

    def _tasks(self, texts: Iterable[str], to: To, to_each: Iterable[To] | None, missing: str) -> Iterable[Task]:
        if missing not in ("error", "keep"):
            raise InputError(f'missing must be "error" or "keep", got {missing!r}')
        may_miss = missing == "keep"
        checked = checked_texts(texts, missing_as_blank=may_miss, if_missing='pass missing="keep" to leave it as it is')
        if to is not None and to_each is not None:
            raise InputError("give either one target for all (to) or one for each text (to_each), not both")
        aspects = self._aspects
        if aspects is None:
            if to or to_each is not None:
                raise InputError("a model trained on pairs has no styles to aim for" + (f", got {to!r}" if to else ""))
            return zip(checked, repeat(()))
        if to_each is None:
            return zip(checked, repeat(parse_targets(aspects, to)))
        if isinstance(texts, Sized) and isinstance(to_each, Sized) and not isinstance(to_each, str):
            check_one_each(len(texts), len(to_each))
        return with_own_targets(checked, column_values(to_each, "to_each"), aspects, may_miss)

    def _source_styles(self, from_style: To) -> SourceStyles:
        if self._aspects is not None:
            return parse_source_styles(self._aspects, from_style)
        if from_style is not None:
            raise InputError(f"a model trained on pairs has no styles for its sources to have, got {from_style!r}")
        return SourceStyles()
