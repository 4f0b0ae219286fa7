"""Every system learns the toy task. None has a time budget, so a slow machine trains the same model."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
import toy
from torch.nn import functional as F

import emb2emb_fast as ef
from emb2emb_fast.autoencoders.lstm import LSTMConfig
from emb2emb_fast.text.batching import pad
from emb2emb_fast.text.tokenizer import PAD
from emb2emb_fast.training import loop, recipes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PAIRS = [toy.in_style(toy.frames(600), style) for style in ("formal", "casual")]


def share_with_phrase(rewriter, **settings):
    """A weak autoencoder loses some of the rest, so only the phrase is checked."""
    outputs = rewriter.rewrite(toy.in_style(toy.frames(50, 10_000), "formal"), "casual", **settings)
    return sum(toy.PHRASES["casual"] in text and toy.PHRASES["formal"] not in text for text in outputs) / len(outputs)


@pytest.fixture(scope="module")
def autoencoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("autoencoder")
    ef.train(out=folder, unlabelled=[*PAIRS[0], *PAIRS[1]], plain=True, latent_size=128, epochs=12, progress=False)
    return folder


@pytest.mark.parametrize(("mapping", "layers"), [("offsetnet", 1), ("offsetnet", 3), ("mlp", 1), ("resnet", 2)])
def test_supervised_emb2emb(autoencoder, tmp_path, mapping, layers):
    ef.train(out=tmp_path, pairs=PAIRS, autoencoder=autoencoder, mapping=mapping, mapping_layers=layers, progress=False)
    for method in "auto", "offset":
        assert toy.share_rewritten(ef.Rewriter.load(tmp_path), "formal", "casual", paired=True, method=method) >= 0.8

    rewriter, frames = ef.Rewriter.load(tmp_path), toy.frames(20, 10_000)
    right = rewriter.search(toy.in_style(frames, "casual"))
    assert {(result.edits, result.success) for result in right} == {((), True)}
    sources = toy.in_style(frames, "formal")
    assert {result.reason for result in rewriter.search(sources, strength=0)} == {"no edit was found"}
    elsewhere = [text.replace(" a ", " the ") for text in sources]
    verdicts = rewriter.checker.check([*map(ef.Passage.unprotected, sources)], elsewhere, ())
    assert {verdict.reason for verdict in verdicts} == {"the style did not change enough"}


@pytest.mark.parametrize("system", ["s2s-scratch", "s2s-pretrain", "s2s-mlp", "s2s-freeze"])
def test_sequence_to_sequence_baselines(autoencoder, system):
    start = {"latent_size": 128, "epochs": 20} if system == "s2s-scratch" else {"autoencoder": autoencoder, "epochs": 1}
    rewriter = ef.train(pairs=PAIRS, system=system, progress=False, **start)
    assert toy.share_rewritten(rewriter, "formal", "casual", paired=True) >= 0.8
    before = ef.Rewriter.load(autoencoder).autoencoder.embedding.weight
    assert torch.equal(rewriter.autoencoder.embedding.weight, before) == (system == "s2s-freeze")


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "paper"},
        {"cell": "gru", "layers": 2, "latent_size": 48},
        {"cell": "lstm", "layers": 2, "latent_size": 48},
        {"preset": "wang", "latent_size": 32},
        {"preset": "wang", "latent_size": 32, "layers": 1, "cell": "gru"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_the_papers_autoencoders(monkeypatch, tmp_path, settings):
    quick = {
        "learning_rate": 3e-3,
        "classifier_rate": 2e-3,
        "mapping_rate": 2e-3,
        "batch_tokens": 200,
        "critic": (8, 16),
    }
    monkeypatch.setattr(recipes, "_PAPER", replace(recipes._PAPER, autoencoder=LSTMConfig(24, 64, False, 20), **quick))
    for name in "_WANG", "_SMALL":
        monkeypatch.setattr(recipes, name, replace(getattr(recipes, name), **quick))
    warnings.filterwarnings("ignore", "training's verdict")  # rightly, it finds most of these too weak
    ef.train(toy.corpus(400), tmp_path, epochs=30, progress=False, **settings)
    rewriter = ef.Rewriter.load(tmp_path)
    assert share_with_phrase(rewriter) >= 0.8
    # The calibrated step is the least that convinces the classifier, which half a phrase may do. The phrase opens
    # or closes a sentence, and by the luck of rounding, one offset in so small a model may flip only one of the two.
    shares = [share_with_phrase(rewriter, method="mean-offset", beam=3, strength=own) for own in (1, 1.5, 2)]
    assert max(shares) >= 0.4


def test_the_paper_recipe_as_it_is_shipped(monkeypatch, tmp_path):
    """At its full size a few steps are affordable. They must already beat the untrained decoder on unseen text."""
    monkeypatch.setattr(loop, "_progress", lambda position, steps: position.step / 12)
    texts = toy.in_style(toy.frames(40), "formal")
    warnings.filterwarnings("ignore", "training's verdict")
    with pytest.warns(UserWarning, match="too low for good edits"):
        ef.train(out=tmp_path, unlabelled=texts, preset="paper", progress=False)
    autoencoder = ef.Rewriter.load(tmp_path).autoencoder
    assert autoencoder.config == LSTMConfig(300, 512, feed_latent=False, max_tokens=100)
    tokens = pad([autoencoder.tokenizer.encode(text) for text in toy.in_style(toy.frames(20, 10_000), "formal")])
    logits = F.linear(autoencoder.features(autoencoder.encode_tokens(tokens), tokens), *autoencoder.output_layer())
    start = autoencoder.output_bias.expand_as(logits)  # the words' frequencies
    trained, untrained = (F.cross_entropy(own.transpose(1, 2), tokens, ignore_index=PAD) for own in (logits, start))
    assert trained < untrained - 0.3


def test_one_aspect_changes_and_the_other_is_held(toy_folder):
    pool = [frame for frame in toy.frames(19_000) if "lamp" in frame or "rope" in frame]
    table = [
        (frame.format(phrase=toy.PHRASES[tone]), {"tone": tone if n % 5 else "", "size": 1 if "lamp" in frame else 5})
        for n, (frame, tone) in enumerate(zip(pool[:400], ["formal", "casual"] * 200, strict=True))
    ]
    rewriter, unseen = ef.train(table=table, autoencoder=toy_folder, progress=False), pool[-50:]
    assert rewriter.styles == ["tone=casual", "tone=formal", "size=1", "size=5"]
    ropes = [frame.replace("lamp", "rope") for frame in unseen]
    for to, frames, tone in (
        ("tone=casual", unseen, "casual"),
        ({"size": 5}, ropes, "formal"),
        (["size=5", "tone=casual"], ropes, "casual"),
    ):
        outputs = rewriter.rewrite(toy.in_style(unseen, "formal"), to)
        assert sum(map(str.__eq__, outputs, toy.in_style(frames, tone))) >= 40, to


class Slots:
    """A user's autoencoder, in NumPy: one-hot codes of the phrase and of the four words."""

    def __init__(self, order=1):
        self.choices = [list(toy.PHRASES.values()), toy._WHO, toy._DID, toy._WHAT, toy._WHERE][::order]

    def encode(self, texts):
        return np.array([[word in text for words in self.choices for word in words] for text in texts], np.float64)

    def decode(self, z):
        parts = np.split(z, np.cumsum([len(words) for words in self.choices[:-1]]), 1)
        rows = zip(
            *([words[at] for at in part.argmax(1)] for words, part in zip(self.choices, parts, strict=True)),
            strict=True,
        )
        return ["{} , the {} {} a {} in the {} .".format(*row) for row in rows]


def test_any_object_that_encodes_and_decodes_and_no_other(tmp_path, bundled):
    ef.train(toy.corpus(300), tmp_path, autoencoder=Slots(), progress=False)
    rewritten = ef.Rewriter.load(tmp_path, autoencoder=Slots()).rewrite(
        ["No kidding, the judge hid a lamp in the barn."], "formal"
    )
    assert rewritten == ["With all due respect, the judge hid a lamp in the barn."]
    with pytest.raises(ef.InputError, match="your own autoencoder"):
        ef.Rewriter.load(tmp_path)
    with pytest.raises(ef.InputError, match="another autoencoder"):
        ef.Rewriter.load(tmp_path, autoencoder=Slots(order=-1))
    ef.Rewriter.load(autoencoder=bundled.autoencoder)


def test_a_hugging_face_encoder_decoder(tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs the 'hf' extra")
    import tokenizers

    words = ["<pad>", "</s>", "<unk>", *sorted({word for texts in PAIRS for text in texts for word in text.split()})]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.add_special_tokens(words[:3])
    sizes = {"d_model": 48, "d_kv": 12, "d_ff": 64, "num_layers": 1, "num_heads": 4, "dropout_rate": 0.0}
    config = transformers.T5Config(vocab_size=len(words), decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(tmp_path / "t5")
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path / "t5")
    ef.train(toy.corpus(400), tmp_path / "model", autoencoder=f"hf:{tmp_path / 't5'}", progress=False)
    assert share_with_phrase(ef.Rewriter.load(tmp_path / "model")) >= 0.8
