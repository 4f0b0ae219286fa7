"""Train the autoencoder, and the moves of z that fill a blank."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.base import AutoencoderModule
from emb2emb_fast.autoencoders.huggingface import HuggingFaceAutoencoder
from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder
from emb2emb_fast.autoencoders.rotary import RotaryAutoencoder
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.styles import FillingModel
from emb2emb_fast.ops import backends
from emb2emb_fast.text.tokenizer import PAD
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.embeddings import chunk_size
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.noise import Noise
from emb2emb_fast.training.recipes import Recipe
from emb2emb_fast.training.softmax import sampled_logits, start_at_unigrams
from emb2emb_fast.training.text_models import draw_styles

# The rest of the masked sentences come with no style, so that the decoder also works without one.
_TOLD_SHARE = 0.85
_TUNING_STEPS, _TUNING_TOKENS = 2000, 300
_WORTH_CASTING = 1_500_000  # parameters; a smaller network gains less than the casts cost


def decoding_loss(model: TokenAutoencoder, z: Tensor, tokens: Tensor, recipe: Recipe) -> Tensor:
    """The cross-entropy of writing `tokens` from `z`."""
    real = (tokens := tokens.to(z.device)) != PAD
    features = model.features(z, tokens, recipe.teacher_forcing)[real]
    logits, columns = sampled_logits(features, tokens[real], *model.output_layer())
    return F.cross_entropy(logits, columns, label_smoothing=recipe.label_smoothing)


def in_half_precision(loss: Callable[[Tensor], Tensor], model: AutoencoderModule) -> Callable[[Tensor], Tensor]:
    """bfloat16 where the self-check has found it faster on a GPU, and on a processor that multiplies it natively."""
    device, size = model.device, sum(map(torch.numel, model.parameters()))
    native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    if (native and size >= _WORTH_CASTING) or backends.is_on("training in half precision", device, size):
        return torch.autocast(device.type, torch.bfloat16)(loss)
    return loss


def train_autoencoder(run: Run, model: Model, corpus: Corpus, recipe: Recipe, anchors: Tensor | None = None) -> None:
    """With `anchors` it is taught: the fill offsets learn with it, and masks fall on telling words."""
    autoencoder = model.autoencoder
    if isinstance(autoencoder, HuggingFaceAutoencoder):
        _tune(run, autoencoder, corpus, recipe.epochs)
    else:
        _denoise(run, model, corpus, recipe.suited_to(corpus), anchors)
    if isinstance(autoencoder, RotaryAutoencoder) or (
        isinstance(autoencoder, LSTMAutoencoder) and autoencoder.config.feed_latent
    ):
        run.reseed("standardization")
        sample = corpus.sample(5000 if run.seconds is None else min(20 * run.seconds, 5000))
        _standardize_latent(model, autoencoder, sample)
    # Rounded here, the weights are stored at half the size, and all that follows sees them as they will load.
    autoencoder.requires_grad_(False).half().float()


def new_noise(model: Model, recipe: Recipe, anchors: Tensor | None) -> Noise:
    starts = torch.tensor(model.vocabulary.tokenizer.starts_word)
    return Noise(starts, torch.ones(len(starts)) if anchors is None else anchors, recipe.drop, recipe.mask)


def _denoise(run: Run, model: Model, corpus: Corpus, recipe: Recipe, anchors: Tensor | None) -> None:
    autoencoder, noise = model.token_autoencoder, new_noise(model, recipe, anchors)
    start_at_unigrams(autoencoder.output_layer()[1], corpus.token_counts(len(model.vocabulary)))
    taught = model if isinstance(model, FillingModel) and anchors is not None else None

    def loss(rows: Tensor) -> Tensor:
        tokens = corpus.padded(rows)
        noisy, masked = noise(tokens)
        z = autoencoder(noisy.to(model.device))
        if taught is not None:
            styles, known = draw_styles(taught, corpus.labels[rows])
            told = known & masked & (torch.rand(len(rows)) < _TOLD_SHARE)
            z = z + taught.fill_offsets(styles.to(z.device)) * told[:, None].to(z.device)
        return decoding_loss(autoencoder, z, tokens, recipe)

    run.fit(
        "autoencoder",
        in_half_precision(loss, autoencoder),
        lambda: corpus.batches(recipe.batch_tokens),
        max(recipe.epochs, recipe.epochs_for(300, corpus)),
        dict.fromkeys([autoencoder] if taught is None else [autoencoder, taught.fill_offsets], recipe.learning_rate),
    )


def _tune(run: Run, model: HuggingFaceAutoencoder, corpus: Corpus, most: float) -> None:
    """The new bottleneck learns fast, and the pretrained network gently."""
    epochs = min(_TUNING_STEPS * _TUNING_TOKENS / int(corpus.lengths.sum()), most)
    bottleneck = nn.ParameterList(
        weight for name, weight in model.named_parameters() if not name.startswith("network.")
    )
    run.fit(
        "autoencoder",
        in_half_precision(lambda rows: model.loss(corpus.texts(rows)), model),
        lambda: corpus.batches(_TUNING_TOKENS),
        epochs,
        {bottleneck: 2e-3, model.network: 5e-4},
    )


@torch.no_grad()
def _standardize_latent(model: Model, autoencoder: LSTMAutoencoder | RotaryAutoencoder, sample: Corpus) -> None:
    """Give z zero mean and unit spread, which changes no decoded text.

    The layer norm lets training hide the signal under one large constant vector. Cosine distances
    would then all be near zero, and FGIM's smallest step would leave the data far behind.
    """
    z = torch.cat([autoencoder.encode_tokens(chunk.padded()) for chunk in sample.chunks(chunk_size(model))])
    autoencoder.latent_mean.copy_(z.mean(0))
    autoencoder.latent_scale.copy_(z.var(0).mean().sqrt().clamp(min=1e-3))
    if isinstance(model, FillingModel):
        model.fill_offsets.weight.div_(autoencoder.latent_scale)


def train_fill_offsets(run: Run, model: FillingModel, corpus: Corpus, recipe: Recipe, anchors: Tensor) -> None:
    """Learn the moves through a frozen autoencoder that was not taught these styles."""
    recipe, corpus = replace(recipe, mask=1.0, teacher_forcing=1.0), corpus.select((corpus.labels >= 0).any(1))
    noise, offsets = new_noise(model, recipe, anchors), model.fill_offsets

    def loss(rows: Tensor) -> Tensor:
        tokens, styles = corpus.padded(rows), draw_styles(model, corpus.labels[rows])[0]
        z = model.autoencoder.encode_tokens(noise(tokens)[0]) + offsets(styles.to(model.device))
        return decoding_loss(model.autoencoder, z, tokens, recipe)

    epochs = recipe.epochs_for(150 * len(model.styles), corpus)
    run.fit("fill-offsets", loss, lambda: corpus.batches(recipe.batch_tokens), epochs, {offsets: 5e-2})
