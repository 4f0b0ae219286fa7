from collections import Counter

import pytest
import torch

import emb2emb_fast as ef
from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder, LSTMConfig
from emb2emb_fast.ops.reference.lstm import decoder_logits, decoder_step
from emb2emb_fast.text.batching import pad, previous_tokens
from emb2emb_fast.text.tokenizer import Tokenizer

TEXTS = ["the food was good .", "", "good , good food", "the"]


@pytest.mark.parametrize("feed_latent", [False, True])
def test_inference_agrees_with_the_training_path(backend, feed_latent):
    model = LSTMAutoencoder(LSTMConfig(6, 10, feed_latent, 8), Tokenizer.train(Counter(" ".join(TEXTS).split()), 40))
    tokens, weights = pad([model.tokenizer.encode(text) for text in TEXTS]), model.decoder_weights()
    z = model(tokens)
    torch.testing.assert_close(model.encode(TEXTS), z)
    torch.testing.assert_close(model.encode(TEXTS[3:]), z[3:])

    logits, state = model.features(z, tokens) @ weights.output.t() + weights.bias, model.first_state(z)
    for position, previous in enumerate(previous_tokens(tokens).unbind(1)):
        state = decoder_step(weights, state, previous)
        torch.testing.assert_close(decoder_logits(weights, state), logits[:, position])


@pytest.mark.parametrize("beam", [1, 4])
def test_the_bundled_model_restores_sentences(backend, bundled, beam):
    z = bundled.autoencoder.encode(["The food was cold, and the waiter wasn't nice.", "Great place!"])
    assert bundled.autoencoder.decode(z, beam) == ["the food was cold , and the waiter was n't nice .", "great place !"]


def test_reconstruction_of_yelp_test(bundled, shared):
    texts = [text for label in (0, 1) for text in ef.read_texts(shared(f"data/yelp/sentiment.test.{label}"))]
    restored = bundled.autoencoder.decode(bundled.autoencoder.encode(texts))
    assert ef.evaluate(texts, restored, tokenize="none")["self_bleu"] >= 90


def test_empty_batches_and_errors(bundled):
    autoencoder = bundled.autoencoder
    assert autoencoder.decode(autoencoder.encode([])) == []
    with pytest.raises(ef.InputError, match="list of strings"):
        autoencoder.encode("one text")
    with pytest.raises(ef.InputError, match="text 1 has 201 tokens"):
        autoencoder.encode(["ok", "good " * 201])
    with pytest.raises(ef.InputError, match=r"\[rows, 512\], got \[2, 511\]"):
        autoencoder.decode(torch.ones(2, 511))
