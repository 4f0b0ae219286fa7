"""Train the two models that read a candidate's text: the critic and the language model."""

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.rewriting.critic import Critic
from emb2emb_fast.rewriting.language_model import LanguageModel
from emb2emb_fast.text.tokenizer import END, MASK, PAD
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.recipes import Recipe
from emb2emb_fast.training.softmax import sampled_logits

_HIDDEN_SHARE = 0.05  # so that the critic knows the mask, which saliency shows it
_NORMALIZATION_WEIGHT = 0.1


def train_critic(run: Run, critic: Critic, corpus: Corpus, recipe: Recipe) -> None:
    device, weights = critic.output.weight.device, corpus.style_weights()

    def loss(rows: Tensor) -> Tensor:
        tokens, styles = corpus.padded(rows), corpus.styles[rows]
        hide = (tokens > END) & (torch.rand(tokens.shape) < _HIDDEN_SHARE)
        odds = critic(tokens.masked_fill(hide, MASK).to(device)).gather(1, styles[:, None].to(device))[:, 0]
        return (F.softplus(-odds) * weights[styles].to(device)).mean()

    epochs = max(3, recipe.epochs_for(800, corpus))
    run.fit("critic", critic, loss, lambda: corpus.batches(2 * recipe.batch_tokens), epochs, {critic: 4e-3})


@torch.no_grad()
def anchor_weights(critic: Critic, sample: Corpus) -> Tensor:
    """How readily to mask each token: mostly by its mean effect on the critic, and a little for any."""
    vocabulary, device = critic.embedding.num_embeddings, critic.output.weight.device
    total, count = torch.zeros(vocabulary), torch.zeros(vocabulary)
    for rows in sample.batches(512):
        tokens = sample.padded(rows)
        effect = critic.saliency(tokens.to(device)).cpu()[torch.arange(len(rows)), :, sample.styles[rows]]
        total.index_add_(0, tokens.flatten(), effect.abs().flatten())
        count.index_add_(0, tokens.flatten(), (tokens != PAD).float().flatten())
    mean = (total.sum() / count.sum()).clamp(min=1e-6)
    return ((total + mean) / (count + 1) / mean).pow(1.5) + 0.2


def train_language_model(run: Run, model: LanguageModel, corpus: Corpus, recipe: Recipe, warm: bool) -> None:
    """A `warm` model has learned the language already, and a long or fast run on little text would undo that."""
    device = model.output_bias.device

    def loss(rows: Tensor) -> Tensor:
        tokens = corpus.padded(rows).to(device)
        real = tokens != PAD
        features = model(tokens, corpus.styles[rows].to(device))[real]
        logits, columns = sampled_logits(features, tokens[real], model.embedding.weight, model.output_bias)
        log_total = logits.logsumexp(1)
        likelihood = logits.gather(1, columns[:, None])[:, 0] - log_total
        return (_NORMALIZATION_WEIGHT * log_total.square() - likelihood).mean()

    epochs = max(3 if warm else min(recipe.epochs, 12), recipe.epochs_for(100, corpus))
    run.fit(
        "language-model",
        model,
        loss,
        lambda: corpus.batches(recipe.batch_tokens),
        epochs,
        {model: 1.5e-3 if warm else 4e-3},
    )
