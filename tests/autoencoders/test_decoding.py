"""The autoencoders that decode in plain PyTorch."""

import itertools
from collections import Counter

import pytest
import torch
from torch.nn import functional as F

from emb2emb_fast.autoencoders import decoding
from emb2emb_fast.autoencoders.kinds import new_autoencoder
from emb2emb_fast.autoencoders.recurrent import RecurrentConfig
from emb2emb_fast.autoencoders.rotary import RotaryConfig
from emb2emb_fast.autoencoders.transformer import TransformerConfig
from emb2emb_fast.text.batching import pad, previous_tokens
from emb2emb_fast.text.tokenizer import END, START, Tokenizer

CONFIGS = [
    RecurrentConfig("gru", 2, 6, 8, 3),
    RecurrentConfig("lstm", 3, 6, 8, 3),
    RotaryConfig(5, 7, 8, 3),
    TransformerConfig(8, 2, 2, 16, False, 3),
    TransformerConfig(8, 1, 2, 16, True, 3),
]


@pytest.fixture(params=CONFIGS, ids=lambda config: config.kind)
def model(request):
    return new_autoencoder(request.param, Tokenizer.train(Counter("ab"), 8)).requires_grad_(False)


def test_padding_changes_no_vector(model):
    torch.testing.assert_close(model(pad([[5, 6, 7], [6]]))[1:], model(pad([[6]])))


def test_steps_from_a_cache_equal_one_pass(model):
    z, previous = torch.randn(2, 8), torch.randint(8, (2, 5))
    state, whole = model.begin(z), model.read_forced(z, previous)
    for position in range(5):
        features, state = model.step(state, previous[:, position])
        torch.testing.assert_close(features, whole[:, position])


def test_a_wide_beam_finds_the_likeliest_text(model):
    model.output_layer()[1][END] -= 3
    z, others = 3 * torch.randn(6, 8), [token for token in range(8) if token != END]
    texts = [list(text) for size in range(3) for text in itertools.product(others, repeat=size)]
    targets, real = pad(texts), torch.arange(3) <= torch.tensor([len(text) for text in texts])[:, None]
    for own, tokens, length in zip(z, *decoding.decode(model, z, START, END, 2, 64), strict=True):
        logits = F.linear(
            model.read_forced(own.expand(len(texts), -1), previous_tokens(targets)), *model.output_layer()
        )
        scores = (logits.log_softmax(2).gather(2, targets[..., None])[..., 0] * real).sum(1)
        assert tokens[:length].tolist() == texts[scores.argmax()]


def test_a_rotary_autoencoder_learns_alike_in_half_precision():
    """At places past 256, which bfloat16 cannot count."""
    model = new_autoencoder(RotaryConfig(8, 8, 16, 300), Tokenizer.train(Counter("ab"), 8))
    tokens = torch.randint(5, 8, (2, 300))
    exact = model.features(model(tokens), tokens)
    with torch.autocast("cpu", torch.bfloat16), torch.backends.mkldnn.flags(enabled=False):
        rough = model.features(model(tokens), tokens)
    torch.testing.assert_close(rough.float(), exact, atol=0.06, rtol=0)
    gradients = [torch.autograd.grad(own.sum(), model.to_latent.weight)[0].flatten() for own in (exact, rough)]
    assert F.cosine_similarity(*gradients, dim=0) > 0.99
