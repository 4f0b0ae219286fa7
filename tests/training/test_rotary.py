"""The rotary preset, and the fixed embeddings that it brings."""

import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
import toy

import emb2emb_fast as ef
from emb2emb_fast.autoencoders.rotary import RotaryConfig
from emb2emb_fast.training import recipes, stages, word_vectors

STYLES = toy.corpus(400)


@pytest.fixture
def small(monkeypatch):
    sizes = {"autoencoder": RotaryConfig(32, 32, 256, 40), "critic": (8, 16)}
    monkeypatch.setattr(recipes, "_ROTARY", replace(recipes._ROTARY, batch_tokens=200, learning_rate=8e-3, **sizes))


@pytest.fixture
def fixed(monkeypatch):
    """The embeddings as they were before the first step."""
    found = []

    def fix(embedding, corpus):
        word_vectors.fix_embeddings(embedding, corpus)
        found.append(embedding.weight.clone())

    monkeypatch.setattr(stages, "fix_embeddings", fix)
    return found


@pytest.mark.filterwarnings("ignore:training's verdict")
def test_it_restores_texts_whose_order_no_grammar_gives_away(small, tmp_path):
    words, draw = [*toy._WHO, *toy._WHAT, *toy._WHERE], random.Random(0)
    texts = [" ".join(draw.choices(words, k=draw.randint(5, 7))) for _ in range(1020)]
    ef.train(out=tmp_path, unlabelled=texts[20:], preset="rotary", epochs=3, progress=False)
    autoencoder = ef.Rewriter.load(tmp_path).autoencoder
    z = autoencoder.encode(texts[:20])
    assert ef.evaluate(texts[:20], autoencoder.decode(z))["self_bleu"] > 40
    assert z.std().item() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "settings",
    [
        {"styles": STYLES, "preset": "rotary"},
        {"pairs": list(STYLES.values()), "preset": "rotary", "system": "s2s-scratch"},
        {"unlabelled": STYLES["formal"], "fixed_embeddings": True, "cell": "gru"},
        {"unlabelled": STYLES["formal"], "fixed_embeddings": True, "preset": "wang", "latent_size": 256, "layers": 1},
    ],
    ids=["styles", "scratch", "gru", "wider than the vocabulary"],
)
def test_training_leaves_fixed_embeddings_alone(tiny, small, fixed, monkeypatch, settings):
    monkeypatch.setattr(stages.calibration, "_DOUBLINGS", 0)
    trained = ef.train(progress=False, **settings).autoencoder.token_embedding().weight
    assert torch.equal(trained, fixed[0].half().float())
    lengths = trained.norm(dim=1)
    assert lengths.min() > 0.99 * lengths.max() > 0


def test_words_that_stand_in_the_same_places_are_nearest(tiny, small):
    autoencoder = ef.train(unlabelled=toy.corpus(3000)["formal"], preset="rotary", progress=False).autoencoder
    kinds = [toy._WHO, toy._DID, toy._WHAT, toy._WHERE]
    kind_of = torch.tensor([number for number, words in enumerate(kinds) for _ in words])
    vectors = autoencoder.embedding.weight[autoencoder.tokenizer.encode_words(word for own in kinds for word in own)]
    assert torch.equal(kind_of[(vectors @ vectors.T).fill_diagonal_(-torch.inf).argmax(1)], kind_of)


@pytest.mark.parametrize(("preset", "length", "drop"), [("rotary", 9, 0.1), ("rotary", 24, 0.025), ("paper", 24, 0.1)])
def test_long_texts_lose_fewer_of_their_words(preset, length, drop):
    corpus = SimpleNamespace(lengths=torch.tensor([length - 1, length + 1]))
    assert recipes.choose_recipe(preset, 1000, None).suited_to(corpus).drop == pytest.approx(drop)


def test_an_unfinished_run_does_not_go_on_with_other_embeddings(tiny, monkeypatch, tmp_path):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stages.validation, "report_reconstruction", stop)
    with pytest.raises(KeyboardInterrupt):
        ef.train(out=tmp_path, unlabelled=STYLES["formal"], progress=False)
    with pytest.raises(ef.InputError, match="unfinished"):
        ef.train(out=tmp_path, unlabelled=STYLES["formal"], fixed_embeddings=True, progress=False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "rotary", "latent_size": 31}, "must be even"),
        ({"preset": "rotary", "layers": 2}, "only its latent size"),
        ({"preset": "rotary", "cell": "gru"}, "only its latent size"),
        ({"preset": "paper", "fixed_embeddings": True}, "too many tokens"),
        ({"autoencoder": "bundled", "fixed_embeddings": True}, "for a new autoencoder"),
    ],
)
def test_errors(settings, message):
    with pytest.raises(ef.InputError, match=message):
        ef.train(STYLES, progress=False, **settings)
