"""Sizes and schedules: the faster recipe in two sizes, one for free decoding, and the two papers'."""

from dataclasses import dataclass, field, replace
from typing import Any

from emb2emb_fast.autoencoders.base import AutoencoderConfig
from emb2emb_fast.autoencoders.lstm import LSTMConfig
from emb2emb_fast.autoencoders.recurrent import CELLS, RecurrentConfig
from emb2emb_fast.autoencoders.rotary import RotaryConfig
from emb2emb_fast.autoencoders.transformer import TransformerConfig
from emb2emb_fast.errors import InputError
from emb2emb_fast.training.corpus import Corpus

PRESETS = ("auto", "small", "standard", "rotary", "paper", "wang")
_SMALL_CORPUS = 300_000  # words
_SHORT_SENTENCE = 12  # tokens


@dataclass(frozen=True)
class Recipe:
    """Its repr is part of an unfinished run's identity, so renaming a field would orphan users' checkpoints."""

    vocabulary: int = 4000
    autoencoder: AutoencoderConfig = LSTMConfig(128, 256, feed_latent=True, max_tokens=128)  # noqa: RUF009 (frozen)
    language_model: tuple[int, int] = (128, 256)
    critic: tuple[int, int] = (48, 128)  # the text classifier's embedding size and filters

    batch_tokens: int = 1400
    learning_rate: float = 3e-3
    epochs: float = 30  # at most; a time budget usually ends it first
    teacher_forcing: float = 1.0
    label_smoothing: float = 0.0
    drop: float = 0.05
    mask: float = 0.65
    teach: bool = True
    fixed_embeddings: bool = field(default=False, repr=False)  # joins the identity only where it is set

    wang: bool = False
    classifier_rate: float = 1e-3
    classifier_noise: float = 0.5  # times the spread of z, unless it is absolute
    absolute_noise: bool = False
    mapping: tuple[str, int] = ("offsetnet", 1)
    mapping_rate: float = 5e-4
    discriminator_rate: float = 1e-4
    style_weight: float = 0.5
    adversarial_weight: float = 0.008

    def suited_to(self, corpus: Corpus) -> "Recipe":
        """Each dropped word shifts the places of all that follow, so a rotary z of a long text can bear only few."""
        if not isinstance(self.autoencoder, RotaryConfig):
            return self
        shortness = min(_SHORT_SENTENCE / corpus.lengths.double().mean().item(), 1)
        return replace(self, drop=self.drop * shortness**2)

    def epochs_for(self, steps: int, corpus: Corpus) -> float:
        """The epochs that make about `steps` steps."""
        return steps * min(self.batch_tokens / int(corpus.lengths.sum()), 1)


_SMALL = Recipe(
    autoencoder=LSTMConfig(64, 128, feed_latent=True, max_tokens=128),
    language_model=(64, 128),
    critic=(32, 64),
    batch_tokens=400,
    learning_rate=5e-3,
)
_ROTARY = Recipe(
    autoencoder=RotaryConfig(128, 256, 512, max_tokens=128),
    batch_tokens=700,
    drop=0.1,
    mask=0.0,
    teach=False,
    fixed_embeddings=True,
    classifier_noise=1.5,  # with less, a move fools the classifier long before it changes the text
    mapping_rate=5e-5,
)
_PAPER = Recipe(
    vocabulary=30_000,
    autoencoder=LSTMConfig(300, 512, feed_latent=False, max_tokens=100),
    batch_tokens=700,  # about 64 sentences
    learning_rate=1e-3,
    teacher_forcing=0.5,
    drop=0.1,
    mask=0.0,
    teach=False,
    classifier_rate=1e-4,
    absolute_noise=True,
    mapping_rate=5e-5,
    discriminator_rate=1e-5,
)
_WANG = Recipe(
    autoencoder=TransformerConfig(256, layers=2, heads=4, feed_forward=1024, gru=False, max_tokens=100),
    batch_tokens=700,
    learning_rate=1e-3,
    label_smoothing=0.1,
    drop=0.0,
    mask=0.0,
    teach=False,
    wang=True,
    classifier_noise=0.0,
)


def check_preset(preset: str) -> None:
    if preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")


def choose_recipe(preset: str, words: int, seconds: float | None) -> Recipe:
    if preset == "auto":
        # In a few minutes the small model gets further than the large one, whatever the corpus.
        preset = "small" if words < _SMALL_CORPUS or (seconds is not None and seconds < 600) else "standard"
    recipe = {"small": _SMALL, "standard": Recipe(), "rotary": _ROTARY, "paper": _PAPER, "wang": _WANG}[preset]
    return recipe if seconds is not None else replace(recipe, epochs=min(max(15e6 / words, 4), recipe.epochs))


def reshape(recipe: Recipe, cell: str | None, layers: int | None, latent_size: int | None) -> Recipe:
    """The recipe with another autoencoder. Only the faster one-layer LSTM learns to fill blanks."""
    config: Any = recipe.autoencoder
    if isinstance(config, RotaryConfig):
        if cell not in (None, "lstm") or layers not in (None, 1):
            raise InputError("the rotary preset has one layer of LSTM cells; only its latent size can be changed")
        return replace(recipe, autoencoder=replace(config, size=config.size if latent_size is None else latent_size))
    if cell is not None and cell not in (CELLS if isinstance(config, LSTMConfig) else ["gru"]):
        raise InputError(f"the cell must be lstm or gru, and for the wang preset gru; got {cell!r}")
    size = config.latent_size if latent_size is None else latent_size
    if isinstance(config, TransformerConfig):
        layers = config.layers if layers is None else layers
        config = replace(config, width=size, feed_forward=4 * size, layers=layers, gru=cell == "gru")
    elif cell == "gru" or layers not in (None, 1):
        size = config.hidden_size if latent_size is None else size
        layers = 1 if layers is None else layers
        config = RecurrentConfig(cell or "lstm", layers, config.embedding_size, size, config.max_tokens)
        # At a higher rate the encoder's last state saturates, and the decoder learns to do without it.
        recipe = replace(recipe, mask=0.0, learning_rate=_PAPER.learning_rate)
    elif config.feed_latent and size % 2:
        raise InputError(f"the latent size must be even, got {size}")
    else:
        config = replace(config, hidden_size=size // 2 if config.feed_latent else size)
    return replace(recipe, autoencoder=config)
