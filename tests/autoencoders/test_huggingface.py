"""A Hugging Face model computes what its checkpoint defines, before and after it is saved in a model folder."""

import json
from collections import Counter

import pytest
import tokenizers
import torch

import emb2emb_fast as ef
from emb2emb_fast.autoencoders.huggingface import HuggingFaceAutoencoder
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import ModelConfig
from emb2emb_fast.models.storage import load_model, save_model
from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.text.rules import TextRules
from emb2emb_fast.text.tokenizer import Tokenizer

transformers = pytest.importorskip("transformers", reason="needs the 'hf' extra")

WORDS = ["<s>", "<pad>", "</s>", *"abcdefgh"]
TEXTS = ["a b c", "h g", "d d e f"]


def publish(network, folder):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<s>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>").save_pretrained(folder)
    network.save_pretrained(folder)
    return str(folder)


def t5(tied):
    """Untied, it is built as flan-t5 is."""
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(WORDS), decoder_start_token_id=0, tie_word_embeddings=tied, **sizes)
    network = transformers.T5ForConditionalGeneration(config)
    if not tied:
        network.lm_head.weight = torch.nn.Parameter(torch.randn(len(WORDS), 8))
    return network


def bart():
    sizes = {
        f"{side}_{size}": 1 for side in ("encoder", "decoder") for size in ("layers", "attention_heads", "ffn_dim")
    }
    network = transformers.BartForConditionalGeneration(
        transformers.BartConfig(vocab_size=len(WORDS), d_model=8, **sizes)
    )
    network.generation_config.update(forced_bos_token_id=WORDS.index("e"), num_beams=4, length_penalty=2.0)
    return network


def save_as_autoencoder(network, folder):
    autoencoder = HuggingFaceAutoencoder.from_pretrained(publish(network, folder / "published")).eval()
    counts = Counter(WORDS)
    save_model(
        Model(ModelConfig(text=TextRules()), autoencoder, Vocabulary(Tokenizer.train(counts, 20), counts)), folder
    )
    return autoencoder


@pytest.mark.parametrize("build", [lambda: t5(True), lambda: t5(False), bart], ids=["tied", "untied", "bart"])
def test_a_saved_autoencoder_loads_as_it_was(tmp_path, build):
    before = save_as_autoencoder(build(), tmp_path)
    after, z = load_model(tmp_path).autoencoder, before.encode(TEXTS)
    assert len(list(after.parameters())) == len(list(before.parameters()))
    torch.testing.assert_close(after.loss(TEXTS), before.loss(TEXTS))
    assert after.network.generation_config.to_dict() == before.network.generation_config.to_dict()
    assert after.decode(z, beam=2) == before.decode(z, beam=2)


def test_a_forced_first_token_survives_saving(tmp_path):
    z = save_as_autoencoder(bart(), tmp_path).encode(TEXTS)
    assert [text.split()[1] for text in load_model(tmp_path).autoencoder.decode(z)] == ["e"] * 3


def test_an_untied_folder_that_names_no_special_tokens_loads(tmp_path):
    before = save_as_autoencoder(t5(False), tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["components"]["autoencoder"]["special_tokens"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    z = before.encode(TEXTS)
    assert load_model(tmp_path).autoencoder.decode(z) == before.decode(z)


def test_perplexity_is_in_float32_whatever_the_checkpoint(tmp_path):
    config = transformers.GPT2Config(vocab_size=len(WORDS), n_embd=8, n_layer=1, n_head=1, initializer_range=0.5)
    network = transformers.GPT2LMHeadModel(config).bfloat16()
    half = ef.NeuralLanguageModel(publish(network, tmp_path / "half"))
    full = ef.NeuralLanguageModel(publish(network.float(), tmp_path / "full"))
    assert half(TEXTS) == full(TEXTS)
