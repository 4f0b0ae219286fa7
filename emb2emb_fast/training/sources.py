"""Where a new model's autoencoder comes from."""

import copy
import hashlib
import os
from dataclasses import dataclass, field

from emb2emb_fast.autoencoders.base import Autoencoder, AutoencoderModule
from emb2emb_fast.autoencoders.external import ExternalAutoencoder
from emb2emb_fast.autoencoders.huggingface import HuggingFaceAutoencoder
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder
from emb2emb_fast.errors import InputError
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.storage import load_model
from emb2emb_fast.models.styles import FillingModel
from emb2emb_fast.models.weights import distinct_weights
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.training.examples import Examples

PRETRAINED = "hf:"

_PROBES, _PROBE_WORDS = 4, 8


@dataclass
class AutoencoderSource:
    """With no `autoencoder`, a new one is built to the recipe."""

    autoencoder: AutoencoderModule | None = None
    trained: bool = False
    model: Model | None = field(default=None, repr=False)  # that it was part of

    @classmethod
    def of(
        cls, given: PathLike | Autoencoder | None, examples: Examples, latent_size: int | None
    ) -> "AutoencoderSource":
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
    def filling_model(self) -> FillingModel | None:
        """The model that it was part of, if that has a language model to start from."""
        return self.model if isinstance(self.model, FillingModel) else None

    def digest(self) -> str:
        digest = hashlib.sha256()
        for _, weight in sorted(distinct_weights(self.autoencoder).items()) if self.autoencoder else ():
            digest.update(weight.detach().flatten()[:4096].float().numpy(force=True).tobytes())
        return digest.hexdigest()
