"""Training a whole model from examples of each style."""

import hashlib
import math
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from emb2emb_fast.errors import InputError
from emb2emb_fast.rewriting.folder import BUNDLED, load_model, save_model
from emb2emb_fast.rewriting.model import MAX_PASSAGE_WORDS, Model, ModelConfig
from emb2emb_fast.rewriting.rewriter import Rewriter, usable_device
from emb2emb_fast.text.files import PathLike, atomic_write
from emb2emb_fast.text.sentences import split_passages
from emb2emb_fast.text.styles import check_styles
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training import latent_models, text_models, validation
from emb2emb_fast.training.autoencoder import standardize_latent, train_autoencoder, train_fill_offsets
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.noise import Noise
from emb2emb_fast.training.recipes import Recipe, check_preset, choose_recipe
from emb2emb_fast.training.softmax import start_at_unigrams
from emb2emb_fast.training.workspace import workspace

# Each stage's share of the time. Validation and saving take the last.
_SHARES = {"critic": 5, "autoencoder": 56, "language-model": 24, "classifier": 3, "mappings": 5, "finishing": 7}
_SHARES_WHEN_REUSING = {
    "critic": 12,
    "fill-offsets": 25,
    "language-model": 35,
    "classifier": 6,
    "mappings": 10,
    "finishing": 12,
}
_SHORT_LINE, _LONGEST_PASSAGE = 20, 32  # words
_LEAST_SENTENCES = 4
_MOST_WORDS = 100_000
_USABLE_BLEU = 30


def train(
    styles: Mapping[str, Iterable[str]],
    out: PathLike | None = None,
    *,
    minutes: float | None = None,
    autoencoder: PathLike | None = None,
    preset: str = "auto",
    label_free: bool = False,
    seed: int = 0,
    device: str | torch.device | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Rewriter:
    """Train a model that rewrites between the given styles, and save it in `out` if that is given.

    `minutes` is a budget for the whole call. `autoencoder` is a model folder, or "bundled", whose
    autoencoder is reused as it is. With `label_free`, a new autoencoder never sees the styles. A run
    that was killed goes on from its checkpoints in `out` when it is called again in the same way.
    """
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"minutes must be a positive number, got {minutes}")
    check_preset(preset)
    run = Run(None if minutes is None else 60 * minutes, seed, progress)
    target, groups = usable_device(device), check_styles(styles)
    base = None if autoencoder is None else load_model(BUNDLED if autoencoder == "bundled" else autoencoder)
    sentences = {name: _sentences(name, texts) for name, texts in groups.items()}
    words = Counter(chain.from_iterable(chain.from_iterable(sentences.values())))
    recipe = choose_recipe(preset, words.total(), run.seconds, label_free)
    identity = _identity(sentences, replace(recipe, epochs=0), seed, base)

    with (
        workspace(None if out is None else Path(out), identity, overwrite) as run.folder,
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        tokenizer = base.tokenizer if base else _tokenizer(run, chain.from_iterable(sentences.values()), recipe)
        run.reseed("model")
        model = _new_model(sentences, words, tokenizer, recipe, base).to(target)
        corpus = Corpus.of(
            [
                [token for form in forms for token in model.pieces(form)]
                for group in sentences.values()
                for forms in group
            ],
            [style for style, group in enumerate(sentences.values()) for _ in group],
        )
        del sentences
        _train_stages(run, model, *corpus.split(seed), recipe, base)
        model.config.training = {
            "sentences": len(corpus),
            "seed": seed,
            "minutes": round(run.clock() / 60, 1),
            **model.config.training,
        }
        if out is not None:
            save_model(model, out)
    return Rewriter(model)


def _sentences(style: str, texts: Iterable[str]) -> list[list[str]]:
    """Each text's words. A long text is cut into passages, which all get its style."""
    sentences = []
    for text in texts:
        if len(forms := word_forms(text)) <= _SHORT_LINE:
            sentences.append(forms)
        else:
            sentences += [[word.form for word in passage.words] for passage in split_passages(text, _LONGEST_PASSAGE)]
    if len(sentences) < _LEAST_SENTENCES:
        raise InputError(
            f"the style {style!r} has {len(sentences)} sentence(s); training needs at least {_LEAST_SENTENCES}"
        )
    return sentences


def _identity(sentences: Mapping[str, list[list[str]]], recipe: Recipe, seed: int, base: Model | None) -> str:
    digest = hashlib.sha256(repr((recipe, seed)).encode())
    for style, group in sentences.items():
        digest.update(repr((style, "\n".join(map(" ".join, group)))).encode())
    if base:
        digest.update(base.autoencoder.embedding.weight.numpy().tobytes())
    return digest.hexdigest()


def _tokenizer(run: Run, sentences: Iterable[list[str]], recipe: Recipe) -> Tokenizer:
    """Checkpoints hold token ids, so a resumed run keeps its tokenizer."""
    path = None if run.folder is None else run.folder / "tokenizer.json"
    if path and path.exists():
        return Tokenizer(path.read_text(encoding="utf-8"))
    tokenizer = Tokenizer.train(sentences, recipe.vocabulary)
    if path:
        with atomic_write(path) as file:
            file.write(tokenizer.serialized.encode())
    return tokenizer


def _new_model(
    sentences: Mapping[str, list[list[str]]],
    words: Counter[str],
    tokenizer: Tokenizer,
    recipe: Recipe,
    base: Model | None,
) -> Model:
    usual = np.percentile([len(forms) for group in sentences.values() for forms in group], 99)
    passage_words = min(max(math.ceil(1.25 * usual), 16), MAX_PASSAGE_WORDS)
    counts = dict(words.most_common(_MOST_WORDS))
    if base is None:
        sizes = recipe.autoencoder, recipe.language_model, recipe.critic
        return Model(
            ModelConfig(list(sentences), *sizes, passage_words, recipe.mask > 0, recipe.teach), tokenizer, counts
        )

    passage_words = min(passage_words, base.config.passage_words)
    config = replace(
        base.config, styles=list(sentences), critic=recipe.critic, passage_words=passage_words, training={}
    )
    model = Model(config, tokenizer, dict.fromkeys(base.word_counts, 1) | counts)
    model.autoencoder = base.autoencoder
    # The base's language model already knows the language, and its offsets already say "fill a blank".
    rows = len(config.styles), -1
    learned = base.language_model.state_dict()
    model.language_model.load_state_dict(
        learned | {name: learned[name].mean(0).expand(rows) for name in ("style_input", "style_output")}
    )
    model.fill_offsets.weight.data.copy_(base.fill_offsets.weight.mean(0))
    return model


def _train_stages(run: Run, model: Model, corpus: Corpus, held_out: Corpus, recipe: Recipe, base: Model | None) -> None:
    learns_offsets = model.config.fills_blanks and (base is not None or not recipe.teach)
    shares = _SHARES_WHEN_REUSING if base else _SHARES | {"fill-offsets": 6}
    run.plan({stage: share for stage, share in shares.items() if learns_offsets or stage != "fill-offsets"})
    # The steps between the stages look at no more sentences than a small part of the budget allows.
    allowance = math.inf if run.seconds is None else run.seconds

    text_models.train_critic(run, model.critic, corpus, recipe)
    run.reseed("anchors")
    anchors = text_models.anchor_weights(model.critic, corpus.sample(min(50 * allowance, 20_000)))
    noise = Noise(torch.tensor(model.tokenizer.starts_word), anchors, recipe.drop, recipe.mask)
    if base is None:
        # The anchors come from the critic, so they too would tell the autoencoder of the styles.
        own_noise = noise if recipe.teach else replace(noise, anchor_weight=torch.ones_like(anchors))
        train_autoencoder(run, model.autoencoder, model.fill_offsets, corpus, own_noise, recipe)
        if recipe.autoencoder.feed_latent:
            run.reseed("standardization")
            standardize_latent(model.autoencoder, model.fill_offsets, corpus.sample(min(20 * allowance, 5000)))
        start_at_unigrams(model.language_model.output_bias, corpus.token_counts(len(model.tokenizer)))
    model.autoencoder.requires_grad_(False)
    run.reseed("validation")
    held_out = held_out.sample(min(10 * allowance, 2000))
    reconstruction = _report_reconstruction(run, model, held_out)
    if learns_offsets:
        train_fill_offsets(run, model.autoencoder, model.fill_offsets, corpus, noise, recipe)
    text_models.train_language_model(run, model.language_model, corpus, recipe, warm=base is not None)

    run.reseed("embeddings")
    embedded = latent_models.embed(model, corpus.sample(min(50 * allowance, 100_000)))
    latent_models.set_mean_offsets(model, embedded)
    latent_models.train_classifier(run, model, embedded, recipe)
    latent_models.train_mappings(run, model, embedded, recipe)

    # Rounded here, the weights are stored at half the size and load exactly as they are scored.
    model.eval().requires_grad_(False).half().float()
    run.reseed("calibration")
    model.config.multipliers = validation.calibrate(model, held_out.sample(min(allowance, 1000)))
    model.config.training = {"reconstruction_bleu": round(reconstruction, 1), **validation.accuracies(model, held_out)}


def _report_reconstruction(run: Run, model: Model, held_out: Corpus) -> float:
    score = validation.reconstruction_bleu(model, held_out)
    if run.progress:
        tqdm.write(f"reconstruction BLEU on held-out sentences: {score:.1f}", sys.stderr)
    if score < _USABLE_BLEU:
        advice = "train for longer, on more text, or reuse a trained autoencoder"
        warnings.warn(
            f"the autoencoder restores sentences at BLEU {score:.0f}, too low for good edits: {advice}", stacklevel=4
        )
    return score
