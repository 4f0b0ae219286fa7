"""Train the denoising autoencoder."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder
from emb2emb_fast.text.tokenizer import PAD
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.noise import Noise
from emb2emb_fast.training.recipes import Recipe
from emb2emb_fast.training.softmax import sampled_logits, start_at_unigrams

# The rest of the masked sentences come with no style, so that the decoder also works without one.
_TOLD_SHARE = 0.85


def _reconstruction_loss(model: LSTMAutoencoder, z: Tensor, tokens: Tensor, teacher_forcing: float = 1.0) -> Tensor:
    real, weights = tokens != PAD, model.decoder_weights()
    features = model.features(z, tokens, teacher_forcing)[real]
    return F.cross_entropy(*sampled_logits(features, tokens[real], weights.output, weights.bias))


def train_autoencoder(
    run: Run, model: LSTMAutoencoder, offsets: nn.Embedding, corpus: Corpus, noise: Noise, recipe: Recipe
) -> None:
    """If the recipe teaches, `offsets` learns with it the move of z that fills a blank in each style."""
    start_at_unigrams(model.output_bias, corpus.token_counts(len(model.tokenizer)))
    both = nn.ModuleDict({"autoencoder": model, "offsets": offsets})

    def loss(rows: Tensor) -> Tensor:
        tokens = corpus.padded(rows)
        noisy, masked = noise(tokens)
        z = model(noisy.to(model.device))
        if recipe.teach:
            told = masked & (torch.rand(len(rows)) < _TOLD_SHARE)
            z = z + offsets(corpus.styles[rows].to(z.device)) * told[:, None].to(z.device)
        return _reconstruction_loss(model, z, tokens.to(z.device), recipe.teacher_forcing)

    epochs = max(recipe.epochs, recipe.epochs_for(300, corpus))
    run.fit(
        "autoencoder", both, loss, lambda: corpus.batches(recipe.batch_tokens), epochs, {both: recipe.learning_rate}
    )


@torch.no_grad()
def standardize_latent(model: LSTMAutoencoder, offsets: nn.Embedding, sample: Corpus) -> None:
    """Give z zero mean and unit spread, which changes no decoded text.

    The layer norm lets training hide the signal under one large constant vector. Cosine distances
    would then all be near zero, and FGIM's smallest step would leave the data far behind.
    """
    z = model.encode_tokens(sample.padded(torch.arange(len(sample))))
    model.latent_mean.copy_(z.mean(0))
    model.latent_scale.copy_(z.var(0).mean().sqrt().clamp(min=1e-3))
    offsets.weight.div_(model.latent_scale)


def train_fill_offsets(
    run: Run, model: LSTMAutoencoder, offsets: nn.Embedding, corpus: Corpus, noise: Noise, recipe: Recipe
) -> None:
    """Learn the same moves through a frozen autoencoder that was not taught these styles."""
    always_masked = replace(noise, mask=1.0)

    def loss(rows: Tensor) -> Tensor:
        tokens = corpus.padded(rows)
        z = model.encode_tokens(always_masked(tokens)[0]) + offsets(corpus.styles[rows].to(model.device))
        return _reconstruction_loss(model, z, tokens.to(z.device))

    run.fit(
        "fill-offsets",
        offsets,
        loss,
        lambda: corpus.batches(recipe.batch_tokens),
        recipe.epochs_for(300, corpus),
        {offsets: 5e-2},
    )
