"""Training a whole model."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from emb2emb_fast.autoencoders.base import Autoencoder
from emb2emb_fast.devices import usable_device
from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.mappings import check_mapping
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import checked_system
from emb2emb_fast.models.folder import check_vacant
from emb2emb_fast.models.storage import save_model
from emb2emb_fast.randomness import own_random_state
from emb2emb_fast.ranks import joined, own_device
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.files import PathLike, atomic_write
from emb2emb_fast.text.frames import Frame
from emb2emb_fast.text.limits import column_names
from emb2emb_fast.text.rules import check_language
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.training import teaching
from emb2emb_fast.training.assembly import new_model
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.denoising import pipeline as denoising
from emb2emb_fast.training.denoising.route import Given, train_on_denoiser
from emb2emb_fast.training.examples import Examples, Table
from emb2emb_fast.training.held_out import held_out_texts
from emb2emb_fast.training.inputs import table_and_pairs
from emb2emb_fast.training.labels import DEFAULT_NO_LABEL, DEFAULT_UNSTATED
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.recipes import check_preset, choose_recipe, reshape
from emb2emb_fast.training.sources import PRETRAINED, AutoencoderSource
from emb2emb_fast.training.stages import Training
from emb2emb_fast.training.teacher.pipeline import Commission
from emb2emb_fast.training.teacher.teachers import Teacher
from emb2emb_fast.training.verdict import assess
from emb2emb_fast.training.workspace import TOKENIZER, scratch_folder, workspace

_PAIR_ADVERSARIAL_WEIGHT = 0.032  # Mai et al.'s best on WikiLarge


def train(
    styles: Mapping[str, Iterable[str]] | None = None,
    out: PathLike | None = None,
    *,
    table: Table | PathLike | Frame | None = None,
    labels: str | Sequence[str] | None = None,
    column: str | None = None,
    pairs: Sequence[Iterable[str]] | None = None,
    unlabelled: Iterable[str] | None = None,
    readings: PathLike | Frame | None = None,
    only_checker: bool = False,
    teacher: Teacher | None = None,
    teacher_pairs: int | None = None,
    no_label: Sequence[str] = DEFAULT_NO_LABEL,
    unstated: Sequence[str] = DEFAULT_UNSTATED,
    language: str | None = None,
    minutes: float | None = None,
    epochs: float | None = None,
    autoencoder: PathLike | Autoencoder | None = None,
    preset: str = "auto",
    label_free: bool = False,
    plain: bool = False,
    fixed_embeddings: bool = False,
    cell: str | None = None,
    layers: int | None = None,
    latent_size: int | None = None,
    system: str = "emb2emb",
    mapping: str = "offsetnet",
    mapping_layers: int = 1,
    style_weight: float = 0.5,
    adversarial_weight: float | None = None,
    seed: int = 0,
    device: str | torch.device | None = None,
    distributed: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Rewriter:
    """Train a model, print its scores on held-out text and a verdict, and return it. docs/training.md has more.

    It learns from one of `styles`, `table` and `pairs`. Each is read once, and may be a generator.

    Args:
        styles: Each style's name, and its texts.
        out: The model folder. A run that was killed goes on from there when it is called again in the same way.
        table: A data frame, a file's path, or rows of a text and {aspect: label}.
        labels: The label columns of `table`. Each is an aspect.
        column: Its text column; by default "text".
        pairs: The sources, their targets, and perhaps each target's style; or the names of those columns in `table`.
        unlabelled: More text for the autoencoder. On its own it trains only an autoencoder.
        readings: For the checker, a table of a reader's verdicts, with source, rewrite, verdict and style.
        only_checker: Train just the checker of the model that `autoencoder` names.
        teacher: What rewrites unpaired styles into pairs for a pretrained denoiser: a language model's name or folder,
            an emb2emb model, or a function from texts and a style's name to their rewrites.
        teacher_pairs: How many of its pairs to gather.
        no_label: The values in a label column that count as empty.
        unstated: Those which mean that the text does not say.
        language: An ISO 639 code, which picks the text rules; by default it is guessed from the words.
        minutes: A budget for the whole call.
        epochs: The most passes that the autoencoder makes; or on a frozen one that learns from pairs, those over them.
        autoencoder: "pretrained" or "pretrained:NAME" for a frozen denoiser; a model folder or "bundled" to reuse its
            own; "hf:NAME" to tune a Hugging Face encoder-decoder; or any `Autoencoder`. By default a new LSTM.
        preset: A new one's recipe: "small", "standard", "rotary", "paper" or "wang". "auto" goes by the corpus's size.
        label_free: Never show the autoencoder the styles.
        plain: Train only what the papers' methods need.
        fixed_embeddings: Take a new autoencoder's token vectors from co-occurrence counts, as "rotary" always does.
        cell: "lstm" or "gru", in place of the preset's.
        layers: The autoencoder's, in place of the preset's.
        latent_size: d, in place of the preset's.
        system: For pairs: "emb2emb", or the baselines "s2s-scratch", "s2s-pretrain", "s2s-mlp" and "s2s-freeze".
        mapping: "offsetnet", "mlp" or "resnet".
        mapping_layers: Its depth.
        style_weight: The classifier's share of the mapping's loss.
        adversarial_weight: The discriminator's weight there; by default 0.008, and 0.032 for pairs.
        seed: Without `minutes`, the same seed, data, machine and thread count give the same model.
        device: A torch device; by default the CPU.
        distributed: The processes of a torchrun job share each batch.
        overwrite: Replace the model or the unfinished run in `out`.
        progress: Show it, and the verdict, on standard error.

    Example:
        >>> pairs = ("formal", "casual")
        >>> ef.train(table="pairs.csv", pairs=pairs, autoencoder="pretrained", out="model")  # doctest: +SKIP
        >>> ef.train({"negative": complaints, "positive": praise}, "other", minutes=30)  # doctest: +SKIP
    """
    if table is None and not isinstance(styles, Mapping) and column_names(styles) is not None:
        styles, table = None, styles
    rows, pairs = table_and_pairs(table, pairs, labels, column)
    check_language(language)
    check_preset(preset)
    known_system = checked_system(system)
    check_mapping(mapping, mapping_layers)
    if teacher is not None and autoencoder is None:
        autoencoder = denoising.PRETRAINED
    pretrained = isinstance(autoencoder, str) and autoencoder.startswith(PRETRAINED)
    reshaped = (cell, layers) != (None, None) or (latent_size is not None and not pretrained)
    is_unpaired = styles is not None or rows is not None
    for wrong, message in (
        (minutes is not None and not 0 < minutes < math.inf, f"minutes must be a positive number, got {minutes}"),
        (epochs is not None and not 0 < epochs < math.inf, f"epochs must be a positive number, got {epochs}"),
        (not 0 <= style_weight <= 1, f"style_weight must lie in 0..1, got {style_weight}"),
        (
            not 0 <= (adversarial_weight or 0) < math.inf,
            f"adversarial_weight must be 0 or more, got {adversarial_weight}",
        ),
        (teacher is not None and not is_unpaired, "a teacher needs styles, or a labelled table, to rewrite"),
        (teacher is None and teacher_pairs is not None, "teacher_pairs needs a teacher"),
        (system != "emb2emb" and pairs is None, f"{system} needs pairs"),
        (system == "s2s-scratch" and autoencoder is not None, "s2s-scratch starts from no autoencoder"),
        (reshaped and autoencoder is not None, "the cell, layers and latent size are the given autoencoder's own"),
        (fixed_embeddings and autoencoder is not None, "fixed embeddings are for a new autoencoder, not a given one"),
        (fixed_embeddings and preset == "paper", "the paper preset has too many tokens for fixed embeddings"),
    ):
        if wrong:
            raise InputError(message)
    target = usable_device(own_device(device) if distributed else device)

    with (
        joined(distributed, target) as ranks,
        own_random_state(target),
        torch.inference_mode(False),
        torch.enable_grad(),
    ):
        run = Run(None if minutes is None else 60 * minutes, seed, progress, ranks)
        folder = Path(out) if out is not None and ranks.leads else None
        if folder is not None:
            check_vacant(folder, overwrite)
        start = denoising.find_start(autoencoder)
        if start is None and teacher is not None:
            raise InputError('a teacher serves only autoencoder="pretrained", or a model that was trained so')
        if start is not None or (isinstance(pairs, Sequence) and len(pairs) == 3):
            refused = {
                "unpaired styles without a teacher; give one (--teacher)": is_unpaired and teacher is None,
                "unlabelled text": unlabelled is not None and next(iter(unlabelled), None) is not None,
                "a preset": preset != "auto",
                "a system": system != "emb2emb",
                "a mapping": (mapping, mapping_layers) != ("offsetnet", 1),
            }
            if start is None:
                if is_unpaired:
                    raise InputError("give only one of styles, a labelled table and pairs")
                course = teaching.read_course(autoencoder, pairs or (), readings, epochs, only_checker, refused)
                return teaching.teach(run, course, target, folder, overwrite)
            denoising.refuse(refused)
            commission = None
            if teacher is not None:
                unpaired = Examples(styles, rows, None, None, (no_label, unstated), scratch_folder(folder), language)
                commission = Commission.of(teacher, unpaired, teacher_pairs, seed)
            given = Given(pairs, readings, language, epochs, only_checker)
            return train_on_denoiser(run, start, given, commission, target, folder, overwrite)
        if readings is not None or only_checker:
            raise InputError('a checker is trained only from pairs with styles, or with autoencoder="pretrained"')
        examples = Examples(styles, rows, pairs, unlabelled, (no_label, unstated), scratch_folder(folder), language)
        recipe = choose_recipe(preset, examples.words.total(), run.seconds)
        recipe = reshape(recipe, cell, layers, latent_size) if reshaped else recipe
        if adversarial_weight is None:
            adversarial_weight = _PAIR_ADVERSARIAL_WEIGHT if examples.paired else recipe.adversarial_weight
        recipe = replace(
            recipe,
            epochs=epochs or recipe.epochs,
            mask=0.0 if plain or examples.paired else recipe.mask,
            teach=recipe.teach and not label_free and examples.aspects is not None,
            fixed_embeddings=autoencoder is None and (fixed_embeddings or recipe.fixed_embeddings),
            mapping=(mapping, mapping_layers),
            style_weight=style_weight,
            adversarial_weight=adversarial_weight,
        )
        run.reseed("start")
        source = AutoencoderSource.of(autoencoder, examples, latent_size)
        if system != "emb2emb" and source.autoencoder is not None and source.tokenizer is None:
            raise InputError(f"{system} needs an autoencoder that this library trained")
        identity = repr((examples.digest, source.digest(), replace(recipe, epochs=0), system, seed))
        identity += "fixed embeddings" * recipe.fixed_embeddings

        with workspace(folder, hashlib.sha256(identity.encode()).hexdigest(), overwrite) as run.folder:
            tokenizer = source.tokenizer or _tokenizer(run, examples, recipe.vocabulary)
            run.reseed("model")
            model = new_model(examples, tokenizer, recipe, source, known_system, plain).to(target)
            corpus = Corpus.of(examples, model.vocabulary.pieces)
            is_warm = source.filling_model is not None
            trained, held = corpus.split(seed)
            Training(run, trained, held, recipe, not source.trained, is_warm).train(model)
            _give_verdict(run, model, trained, held)
            record = {"sentences": len(corpus), "seed": seed, "minutes": round(run.clock() / 60, 1)}
            model.config.training = record | model.config.training
            model.config = ranks.agree(model.config)
            if folder is not None:
                save_model(model, folder)
    return Rewriter(model)


def _give_verdict(run: Run, model: Model, trained: Corpus, held: Corpus) -> None:
    end = run.allowance("verdict") + run.clock()
    if run.ranks.leads:
        run.reseed("verdict")
        held_out = held_out_texts(model, trained, held)
        examples = len((trained.labelled() or trained).owners.unique())
        assessment = assess(Rewriter(model), held_out, examples, end - run.clock())
        model.config.training |= assessment.record
        assessment.announce(run.progress)


def _tokenizer(run: Run, examples: Examples, size: int) -> Tokenizer:
    """Checkpoints hold token ids, so a resumed run keeps its tokenizer, and every process has the leader's."""
    path = None if run.folder is None else run.folder / TOKENIZER
    if path and path.exists():
        return run.ranks.agree(Tokenizer(path.read_text(encoding="utf-8")))
    tokenizer = run.ranks.agree(Tokenizer.train(examples.words, size))
    if path:
        with atomic_write(path) as file:
            file.write(tokenizer.serialized.encode())
    return tokenizer
