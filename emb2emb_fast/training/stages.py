"""The stages that train each kind of model, and their shares of the time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from emb2emb_fast.models.base import Model
from emb2emb_fast.models.pairs import Emb2EmbModel, PairModel
from emb2emb_fast.models.styles import FillingModel, StyleModel
from emb2emb_fast.training import calibration, latent_models, text_models, validation
from emb2emb_fast.training.autoencoder import decoding_loss, in_half_precision, train_autoencoder, train_fill_offsets
from emb2emb_fast.training.checkpoints import StageProgress
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.embeddings import Embeddings, chunk_size, encode
from emb2emb_fast.training.examples import SOURCE, TARGET
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.recipes import Recipe
from emb2emb_fast.training.softmax import start_at_unigrams
from emb2emb_fast.training.word_vectors import fix_embeddings

_ENDS = {"reconstruction": 1, "calibration": 3, "verdict": 2, "saving": 2}


@dataclass
class Training:
    run: Run
    corpus: Corpus
    held_out: Corpus
    recipe: Recipe
    new_autoencoder: bool
    warm_language_model: bool = False

    def train(self, model: Model) -> None:
        if self.recipe.fixed_embeddings:
            self.run.reseed("word vectors")
            fix_embeddings(model.token_autoencoder.token_embedding(), self.corpus)
        if isinstance(model, StyleModel):
            _train_styles(self, model)
        elif isinstance(model, Emb2EmbModel):
            _train_emb2emb(self, model)
        elif isinstance(model, PairModel):
            _train_seq2seq(self, model)
        else:
            self.plan({}, autoencoder=100)
            self.prepare_autoencoder(model)
        model.eval().requires_grad_(False)

    def plan(self, shares: dict[str, int], autoencoder: int) -> None:
        self.run.plan(shares | _ENDS | ({"autoencoder": autoencoder} if self.new_autoencoder else {}))

    def prepare_autoencoder(self, model: Model, anchors: Tensor | None = None) -> float:
        """Train it if it is new, and report on it. Returns the seconds that it takes to restore a sentence."""
        if self.new_autoencoder:
            train_autoencoder(self.run, model, self.corpus, self.recipe, anchors)
        model.autoencoder.eval().requires_grad_(False)
        return validation.report_reconstruction(self.run, model, self.held_out)

    def embed(self, model: Model, corpus: Corpus) -> Embeddings:
        """The vectors of as many of the corpus's first rows as there is time for."""
        chunks = self.run.while_time("embeddings", corpus.chunks(chunk_size(model)))
        return Embeddings(model, (encode(model, chunk) for chunk in chunks), corpus.store.folder)


def _round_to_half(model: Model) -> None:
    """The weights are then stored at half the size, and load exactly as they are scored."""
    for name, part in model.eval().requires_grad_(False).named_children():
        if name != "autoencoder":
            part.half().float()


def _train_styles(training: Training, model: StyleModel) -> None:
    run, recipe, fills = training.run, training.recipe, isinstance(model, FillingModel)
    taught = training.new_autoencoder and model.config.taught
    shares = {"critic": 5, "embeddings": 2, "classifier": 3, "mappings": 5}
    if fills:
        shares |= {"language-model": 24 if training.new_autoencoder else 16}
        shares |= {} if taught else {"fill-offsets": 6 if training.new_autoencoder else 12}
    training.plan(shares, autoencoder=56 if fills else 160)

    text_models.train_text_classifier(run, model, training.corpus, recipe)
    corpus = training.corpus = text_models.localize_labels(model, training.corpus)
    run.reseed("anchors")
    sample = corpus.labelled().sample(20_000 if run.seconds is None else min(50 * run.seconds, 20_000))
    anchors = text_models.anchor_weights(model, sample) if fills else torch.empty(0)
    # The anchors come from the text classifier, so they too would tell the autoencoder of the styles.
    seconds_each = training.prepare_autoencoder(model, anchors if taught else None)
    if isinstance(model, FillingModel):
        if not taught:
            train_fill_offsets(run, model, corpus, recipe, anchors)
        if not training.warm_language_model:
            start_at_unigrams(model.language_model.output_bias, corpus.token_counts(len(model.vocabulary)))
        text_models.train_language_model(run, model, corpus, recipe, training.warm_language_model)

    run.reseed("embeddings")
    z = training.embed(model, labelled := corpus.labelled().shuffled())
    labels = labelled.labels[: len(z)]
    latent_models.set_mean_offsets(model, z, labels)
    latent_models.train_classifier(run, model, z, labels, recipe)
    latent_models.train_style_mappings(run, model, z, labels, recipe)

    _round_to_half(model)
    run.reseed("calibration")
    held_out = training.held_out.labelled() or training.corpus.labelled()
    held_out = held_out.sample(validation.affordable(run, model, seconds_each, passes=30))
    calibration.calibrate_styles(model, held_out, recipe.wang)
    model.config.training |= validation.accuracies(model, held_out)


def _sides(corpus: Corpus) -> tuple[Corpus, Corpus]:
    return corpus.select(corpus.labels[:, 0] == SOURCE), corpus.select(corpus.labels[:, 0] == TARGET)


def _record_epochs(model: Model, position: StageProgress, pairs: int) -> None:
    seconds = position.elapsed / max(position.epochs, 1e-9)
    model.config.training |= {"pairs": pairs, "epochs": round(position.epochs, 2), "epoch_seconds": round(seconds, 2)}


def _train_emb2emb(training: Training, model: Emb2EmbModel) -> None:
    run = training.run
    training.plan({"embeddings": 8, "mapping": 12} | ({"critic": 8} if model.text_classifier else {}), autoencoder=200)
    text_models.train_side_classifier(run, model, training.corpus, training.recipe)
    seconds_each = training.prepare_autoencoder(model)

    run.reseed("embeddings")
    paired, start = training.corpus.labelled(), run.clock()
    z = training.embed(
        model, paired.select(torch.arange(len(paired)).view(-1, 2)[torch.randperm(len(paired) // 2)].flatten())
    )
    model.config.training["encoding_seconds"] = round(run.clock() - start, 2)
    _record_epochs(model, latent_models.train_pair_mapping(run, model, z, training.recipe), len(z) // 2)

    _round_to_half(model)
    calibration.give_plain_methods(model)
    calibration.calibrate_sides(model, text_models.labelled_by_side(training.held_out))
    if model.reads_tokens:
        first = slice(min(validation.affordable(run, model, seconds_each, passes=150), 300))
        calibration.calibrate_guided_decoding(model, *(side.select(first) for side in _sides(training.held_out)))


def seq2seq_loss(model: PairModel, sources: Corpus, targets: Corpus, recipe: Recipe) -> Callable[[Tensor], Tensor]:
    """The cross-entropy of the targets' tokens, end to end."""
    autoencoder = model.token_autoencoder
    encode = autoencoder.encode_tokens if model.config.system == "s2s-freeze" else autoencoder

    def loss(rows: Tensor) -> Tensor:
        z = model.mapping(encode(sources.padded(rows).to(model.device)))
        return decoding_loss(autoencoder, z, targets.padded(rows), recipe)

    # Autocast would convert frozen weights again at every step of a decoder that reads its own guesses.
    stepwise = model.config.system == "s2s-freeze" and recipe.teacher_forcing < 1
    return loss if stepwise else in_half_precision(loss, model.autoencoder)


def _train_seq2seq(training: Training, model: PairModel) -> None:
    recipe, system, (sources, targets) = training.recipe, model.config.system, _sides(training.corpus)
    rates: dict[nn.Module, float] = {model.mapping: recipe.mapping_rate}
    if system == "s2s-scratch":
        training.run.plan({"seq2seq": 50, "verdict": 1, "saving": 1})
        start_at_unigrams(
            model.token_autoencoder.output_layer()[1], training.corpus.token_counts(len(model.vocabulary))
        )
    else:
        training.plan({"seq2seq": 100}, autoencoder=200)
        training.prepare_autoencoder(model)
        latent_models.start_as_identity(model.mapping)
    if system == "s2s-scratch":
        rates[model.autoencoder] = recipe.learning_rate
    elif system != "s2s-freeze":
        rates[model.autoencoder.requires_grad_()] = recipe.learning_rate / 4
    model.autoencoder.train()  # cuDNN has no backward pass in eval mode, and these networks have no dropout

    by_length = replace(targets, lengths=sources.lengths.maximum(targets.lengths))
    epochs = max(min(recipe.epochs, 20), recipe.epochs_for(300, by_length))
    loss = seq2seq_loss(model, sources, targets, recipe)
    position = training.run.fit("seq2seq", loss, lambda: by_length.batches(recipe.batch_tokens), epochs, rates)
    _record_epochs(model, position, len(sources))
    _round_to_half(model)
    if system != "s2s-freeze":
        model.autoencoder.half().float()
    calibration.give_plain_methods(model)
