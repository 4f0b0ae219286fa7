"""Putting an untrained model together, around a new autoencoder or one that exists."""

import copy
import hashlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from emb2emb_fast.autoencoders.base import Autoencoder, AutoencoderModule
from emb2emb_fast.autoencoders.external import ExternalAutoencoder
from emb2emb_fast.autoencoders.huggingface import HuggingFaceAutoencoder
from emb2emb_fast.autoencoders.kinds import new_autoencoder
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder
from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.weights import distinct_weights
from emb2emb_fast.rewriting.model import MAX_PASSAGE_WORDS, Model, ModelConfig
from emb2emb_fast.rewriting.pair_model import PairConfig, PairModel
from emb2emb_fast.rewriting.storage import load_model
from emb2emb_fast.rewriting.style_model import StyleConfig, StyleModel
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.training.examples import Examples
from emb2emb_fast.training.recipes import Recipe

PRETRAINED = "hf:"

_MOST_WORDS = 100_000
_STYLE_PASSAGE_WORDS = 40
_PROBES, _PROBE_WORDS = 4, 8


@dataclass
class Start:
    """Where the autoencoder comes from. With no `autoencoder`, a new one is built to the recipe."""

    autoencoder: AutoencoderModule | None = None
    trained: bool = False
    model: Model | None = field(default=None, repr=False)  # that it was part of

    @classmethod
    def of(cls, given: PathLike | Autoencoder | None, examples: Examples, latent_size: int | None) -> "Start":
        if given is None:
            return cls()
        if isinstance(given, str) and given.startswith(PRETRAINED):
            return cls(HuggingFaceAutoencoder.from_pretrained(given.removeprefix(PRETRAINED), latent_size))
        if isinstance(given, str | os.PathLike):
            model = load_model(given)
            if isinstance(model.autoencoder, ExternalAutoencoder):
                raise InputError(f"{given} does not hold its autoencoder; pass that object itself")
            return cls(model.autoencoder, True, model)
        if isinstance(given, AutoencoderModule) and not isinstance(given, ExternalAutoencoder):
            return cls(copy.deepcopy(given), True)
        # Strings of common words: the folder then gives away no sentence of the training text.
        words = [word for word, _ in examples.words.most_common(_PROBES * _PROBE_WORDS)]
        probes = [" ".join(words[at::_PROBES]) for at in range(min(_PROBES, len(words)))]
        return cls(ExternalAutoencoder.wrap(given, probes), True)

    @property
    def tokenizer(self) -> Tokenizer | None:
        return self.autoencoder.tokenizer if isinstance(self.autoencoder, TokenAutoencoder) else None

    @property
    def fills_blanks(self) -> bool:
        return self.model is not None and self.model.config.fills_blanks

    @property
    def style_model(self) -> StyleModel | None:
        """The model that it was part of, if that has a language model to start from."""
        return self.model if isinstance(self.model, StyleModel) and self.model.config.language_model else None

    def digest(self) -> str:
        digest = hashlib.sha256()
        for _, weight in sorted(distinct_weights(self.autoencoder).items()) if self.autoencoder else ():
            digest.update(weight.detach().flatten()[:4096].float().numpy(force=True).tobytes())
        return digest.hexdigest()


def new_model(examples: Examples, tokenizer: Tokenizer, recipe: Recipe, start: Start, system: str) -> Model:
    autoencoder, base = start.autoencoder or new_autoencoder(recipe.autoencoder, tokenizer), start.model
    most = _STYLE_PASSAGE_WORDS if examples.aspects else MAX_PASSAGE_WORDS
    passage_words = min(
        max(math.ceil(1.25 * examples.usual_words()), 16), base.config.passage_words if base else most, most
    )
    shared: dict[str, Any] = {
        "autoencoder": autoencoder.config,
        "passage_words": passage_words,
        "fills_blanks": start.fills_blanks if start.autoencoder else recipe.mask > 0,
        "taught": base.config.taught if base else start.autoencoder is None and recipe.mask > 0 and recipe.teach,
    }
    counts: Mapping[str, int] = dict.fromkeys(base.word_counts if base else (), 1) | dict(
        examples.words.most_common(_MOST_WORDS)
    )
    if examples.paired:
        return PairModel(PairConfig(**shared, system=system, mapping=recipe.mapping), autoencoder, tokenizer, counts)
    if examples.aspects is None:
        return Model(ModelConfig(**shared), autoencoder, tokenizer, counts)

    warm = start.style_model
    language_model = warm.config.language_model if warm else recipe.language_model
    config = StyleConfig(
        **shared,
        aspects=examples.aspects.all,
        critic=recipe.critic,
        language_model=language_model if shared["fills_blanks"] and recipe.mask else None,
        mapping=recipe.mapping,
        wang=recipe.wang,
    )
    model = StyleModel(config, autoencoder, tokenizer, counts)
    if warm and config.language_model:
        # Its language model already knows the language, and its offsets already say "fill a blank".
        learned, rows = warm.language_model.state_dict(), (len(model.styles), -1)
        model.language_model.load_state_dict(
            learned | {name: learned[name].mean(0).expand(rows) for name in ("style_input", "style_output")}
        )
        model.fill_offsets.weight.data.copy_(warm.fill_offsets.weight.mean(0))
    return model
