import json
from pathlib import Path

import pytest
import tokenizers
import torch
import toy
from torch import nn

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main

pytestmark = pytest.mark.skipif(torch.__version__ < "2.6", reason="importing needs torch 2.6")
TEXTS = toy.in_style(toy.frames(30), "casual")


def save_theirs(root, cell="LSTM", layers=1, **changes):
    """A folder as the authors' training leaves it. Returns it, their modules and their tokenizer."""
    (folder := root / "runs" / "yelp").mkdir(parents=True)
    (root / "bpe").mkdir()
    bpe = tokenizers.CharBPETokenizer()
    bpe.train_from_iterator(TEXTS, 150, special_tokens=["[PAD]", "<unk>", "<SOS>", "<EOS>"], show_progress=False)
    bpe.save_model(str(root / "bpe"), "tokenizer")
    embedding, kind = nn.Embedding(bpe.get_vocab_size() + 1, 6), getattr(nn, cell)
    encoder = nn.ModuleDict({"embedding": embedding, "encoder": kind(6, 10, layers, bidirectional=True)})
    decoder = nn.ModuleDict(
        {"embedding": embedding, "decoder": kind(6, 10, layers), "out": nn.Linear(10, len(embedding.weight))}
    )
    model = nn.ModuleDict({"encoder": encoder, "decoder": decoder}).requires_grad_(False)
    for weight in model.parameters():
        weight.normal_(std=0.7)
    torch.save({"model_state_dict": model.state_dict(), "optimizer_state_dict": {}}, folder / "model.pickle")
    sizes = {"type": cell, "layers": layers, "input_size": 6, "hidden_size": 10}
    config = {"hidden_size": 1024, "max_sequence_len": 40, "tokenizer_location": "./bpe/tokenizer"}
    (folder / "config.json").write_text(json.dumps(config | {"RNNEncoder": sizes, "RNNDecoder": sizes} | changes))
    return folder, model, bpe


@pytest.mark.parametrize(("cell", "layers"), [("LSTM", 1), ("LSTM", 2), ("GRU", 2)])
def test_an_imported_autoencoder_encodes_and_decodes_as_theirs(tmp_path, cell, layers):
    folder, model, bpe = save_theirs(tmp_path, cell, layers)
    assert main(["import", str(folder), "--out", str(tmp_path / "model")]) == 0
    ours = ef.Rewriter.load(tmp_path / "model").autoencoder
    for text, z in zip(TEXTS[:3], ours.encode(TEXTS[:3]), strict=True):
        last = model.encoder.encoder(model.encoder.embedding(torch.tensor(bpe.encode(f"<SOS>{text}<EOS>").ids)))[1]
        torch.testing.assert_close(z, (last[0] if cell == "LSTM" else last).mean(0))
        state, tokens = z.repeat(layers, 1), [2]
        state = (state, 0 * state) if cell == "LSTM" else state
        while tokens[-1] != 3 and len(tokens) <= 40:
            output, state = model.decoder.decoder(model.decoder.embedding(torch.tensor(tokens[-1:])), state)
            tokens.append(int(model.decoder.out(output).argmax()))
        assert ours.decode(z[None]) == [bpe.decode(tokens)]


def test_training_on_an_imported_autoencoder_warns_when_it_is_weak(tiny, tmp_path):
    ef.import_autoencoder(save_theirs(tmp_path)[0], tmp_path / "imported")
    with pytest.warns(UserWarning, match="too low for good edits"):
        ef.train(toy.corpus(40), tmp_path / "model", autoencoder=tmp_path / "imported", progress=False)
    assert len(ef.Rewriter.load(tmp_path / "model").rewrite(TEXTS[:2], "formal")) == 2


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    folder = save_theirs(tmp_path)[0]
    torch.save({"model_state_dict": Touches()}, folder / "model.pickle")
    with pytest.raises(ef.InputError, match="more than plain weights"):
        ef.import_autoencoder(folder, tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tokenizer": "print('hello')"}, "tokenizer must be one of"),
        ({"tokenizer_location": "elsewhere/tokenizer"}, "--tokenizer"),
        ({"RNNDecoder": {"type": "GRU"}}, "differ in type"),
        ({"variational": True}, "does not fit"),
        ({"model_file": "other.pickle"}, "has no other.pickle"),
    ],
)
def test_errors(tmp_path, changes, message):
    with pytest.raises(ef.InputError, match=message):
        ef.import_autoencoder(save_theirs(tmp_path, **changes)[0], tmp_path / "model")
    assert not (tmp_path / "model").exists()
