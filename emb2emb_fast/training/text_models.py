"""Train the two models that read a candidate's text: the text classifier and the language model."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.models.aspects import Aspect, Aspects
from emb2emb_fast.models.pairs import PairModel
from emb2emb_fast.models.styles import FillingModel, StyleModel
from emb2emb_fast.models.text_classifier import TextClassifier
from emb2emb_fast.text.tokenizer import END, MASK, PAD
from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.examples import TARGET
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.recipes import Recipe
from emb2emb_fast.training.shares import UNSTATED, label_shares, stated_shares
from emb2emb_fast.training.softmax import sampled_logits

_HIDDEN_SHARE = 0.05  # so that the text classifier knows the mask, which saliency shows it
_NORMALIZATION_WEIGHT = 0.1
_STATED = 1.0  # log-odds
_SIDES = Aspects([Aspect("", ["source", "target"])])


class Balance:
    """Loss weights that make a rare style count as much as a common one of its aspect."""

    def __init__(self, aspects: Aspects, labels: Tensor) -> None:
        self._aspects = aspects
        aspect_of = torch.tensor(aspects.aspect_of)
        self._same = (aspect_of[:, None] == aspect_of).float()  # [S, S]: whether two styles share an aspect
        totals = sum((label_shares(aspects, part).nansum(0) for part in labels.split(1 << 16)), torch.zeros(()))
        self._weights = len(labels) / (self._same.sum(0) * totals.clamp(min=1)) / len(aspects.all)

    def __call__(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each style's probability [B, S] and its weight, which is 0 where the aspect is unlabelled."""
        shares = label_shares(self._aspects, labels).nan_to_num(0)
        return shares, (shares * self._weights) @ self._same


def draw_styles(model: StyleModel, labels: Tensor) -> tuple[Tensor, Tensor]:
    """One of each row's styles at random, or any if it has none; and whether it has."""
    shares = stated_shares(model.aspects, labels)
    return torch.multinomial(shares + 1e-9, 1)[:, 0], shares.any(1)


def train_text_classifier(run: Run, model: StyleModel, corpus: Corpus, recipe: Recipe) -> None:
    """It reads a table's texts whole, and its maximum over positions finds where each aspect is spoken of."""
    corpus = corpus.labelled().documents()
    epochs = max(3, recipe.epochs_for(800 * len(model.aspects.all), corpus))
    _fit_classifier(run, model.text_classifier, model.aspects, corpus, recipe, epochs)


def labelled_by_side(corpus: Corpus) -> Corpus:
    """A corpus's pairs. A source that its target leaves as it is counts as a target."""
    paired = corpus.labelled()
    texts, labels = paired.texts(), paired.labels.clone()
    is_kept = [word_forms(source) == word_forms(target) for source, target in zip(texts[::2], texts[1::2], strict=True)]
    labels[::2][torch.tensor(is_kept, dtype=torch.bool)] = TARGET
    return replace(paired, labels=labels)


def train_side_classifier(run: Run, model: PairModel, corpus: Corpus, recipe: Recipe) -> None:
    """If the model has one."""
    if model.text_classifier is not None:
        corpus = labelled_by_side(corpus)
        _fit_classifier(run, model.text_classifier, _SIDES, corpus, recipe, max(2, recipe.epochs_for(150, corpus)))


def _fit_classifier(
    run: Run, classifier: TextClassifier, aspects: Aspects, corpus: Corpus, recipe: Recipe, epochs: float
) -> None:
    balance, device = Balance(aspects, corpus.labels), classifier.embedding.weight.device

    def loss(rows: Tensor) -> Tensor:
        tokens, (shares, weights) = corpus.padded(rows), balance(corpus.labels[rows])
        hide = (tokens > END) & (torch.rand(tokens.shape) < _HIDDEN_SHARE)
        odds = classifier(tokens.masked_fill(hide, MASK).to(device))
        return (F.softplus(-odds) * (shares * weights).to(device)).sum(1).mean()

    run.fit("critic", loss, lambda: corpus.batches(2 * recipe.batch_tokens), epochs, {classifier: 4e-3})


@torch.no_grad()
def localize_labels(model: StyleModel, corpus: Corpus) -> Corpus:
    """Of a text's several passages, only those in which the text classifier finds its label keep it."""
    counts = corpus.owners.unique_consecutive(return_counts=True)[1]
    labels = corpus.labels.clone()
    for rows in (counts.repeat_interleave(counts) > 1).nonzero()[:, 0].split(2048):
        if len(rows):
            odds = model.text_classifier(corpus.padded(rows).to(model.device)).cpu()
            found = (stated_shares(model.aspects, labels[rows]) >= 0.5) & (odds > _STATED)
            found = torch.stack([found[:, span].any(1) for span in model.aspects.spans], 1)
            labels[rows] = labels[rows].where(found | labels[rows].isnan(), UNSTATED)
    keeps_every_style = (stated_shares(model.aspects, labels) > 0.5).sum(0).min() >= 4
    return replace(corpus, labels=labels) if keeps_every_style else corpus


@torch.no_grad()
def anchor_weights(model: StyleModel, sample: Corpus) -> Tensor:
    """How readily to mask each token: mostly by its mean effect on the text classifier, and a little for any."""
    total, count = torch.zeros(2, len(model.vocabulary))
    for rows in sample.batches(512):
        tokens, shares = sample.padded(rows), stated_shares(model.aspects, sample.labels[rows])
        effect = (model.text_classifier.saliency(tokens.to(model.device)).cpu().abs() * shares[:, None]).sum(2)
        total.index_add_(0, tokens.flatten(), effect.flatten())
        count.index_add_(0, tokens.flatten(), (tokens != PAD).float().flatten())
    mean = (total.sum() / count.sum()).clamp(min=1e-6)
    return ((total + mean) / (count + 1) / mean).pow(1.5) + 0.2


def train_language_model(run: Run, model: FillingModel, corpus: Corpus, recipe: Recipe, warm: bool) -> None:
    """A `warm` model has learned the language already, and a long or fast run on little text would undo that."""
    network = model.language_model

    def loss(rows: Tensor) -> Tensor:
        tokens, styles = corpus.padded(rows).to(model.device), draw_styles(model, corpus.labels[rows])[0]
        real = tokens != PAD
        features = network(tokens, styles.to(model.device))[real]
        logits, columns = sampled_logits(features, tokens[real], network.embedding.weight, network.output_bias)
        log_total = logits.logsumexp(1)
        likelihood = logits.gather(1, columns[:, None])[:, 0] - log_total
        return (_NORMALIZATION_WEIGHT * log_total.square() - likelihood).mean()

    epochs = max(3 if warm else min(recipe.epochs, 12), recipe.epochs_for(100, corpus))
    run.fit(
        "language-model", loss, lambda: corpus.batches(recipe.batch_tokens), epochs, {network: 1.5e-3 if warm else 4e-3}
    )
