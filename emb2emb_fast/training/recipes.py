"""Sizes and schedules: the faster recipe at a size that suits the corpus, and the paper's."""

from dataclasses import dataclass, replace

from emb2emb_fast.autoencoders.lstm import LSTMConfig
from emb2emb_fast.errors import InputError
from emb2emb_fast.training.corpus import Corpus

PRESETS = ("auto", "small", "standard", "paper")
_SMALL_CORPUS = 300_000  # words


@dataclass(frozen=True)
class Recipe:
    vocabulary: int = 4000
    autoencoder: LSTMConfig = LSTMConfig(128, 256, feed_latent=True, max_tokens=100)  # noqa: RUF009 (frozen)
    language_model: tuple[int, int] = (128, 256)
    critic: tuple[int, int] = (48, 128)

    batch_tokens: int = 1400
    learning_rate: float = 3e-3
    epochs: float = 30  # at most; a time budget usually ends it first
    teacher_forcing: float = 1.0
    drop: float = 0.05
    mask: float = 0.65
    teach: bool = True

    classifier_rate: float = 1e-3
    mapping_rate: float = 5e-4
    discriminator_rate: float = 1e-4
    style_weight: float = 0.5
    adversarial_weight: float = 0.008

    def epochs_for(self, steps: int, corpus: Corpus) -> float:
        """The epochs that make about `steps` steps."""
        return steps * min(self.batch_tokens / int(corpus.lengths.sum()), 1)


_SMALL = Recipe(
    autoencoder=LSTMConfig(64, 128, feed_latent=True, max_tokens=100),
    language_model=(64, 128),
    critic=(32, 64),
    batch_tokens=400,
    learning_rate=5e-3,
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
    mapping_rate=5e-5,
    discriminator_rate=1e-5,
)


def check_preset(preset: str) -> None:
    if preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")


def choose_recipe(preset: str, words: int, seconds: float | None, label_free: bool) -> Recipe:
    if preset == "auto":
        # In a few minutes the small model gets further than the large one, whatever the corpus.
        preset = "small" if words < _SMALL_CORPUS or (seconds is not None and seconds < 600) else "standard"
    recipe = {"small": _SMALL, "standard": Recipe(), "paper": _PAPER}[preset]
    epochs = recipe.epochs if seconds is not None else min(max(15e6 / words, 4), recipe.epochs)
    return replace(recipe, epochs=epochs, teach=recipe.teach and not label_free)
