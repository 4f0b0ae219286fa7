"""Tiny random denoisers, saved as `transformers` saves real ones."""

import itertools
import random
import warnings

import pytest
import tokenizers
import torch

import emb2emb_fast as ef
from emb2emb_fast.training.denoising import assembly, checker, editor

TEXT = "The soup food waiter room was is and but not very good bad great awful cold warm rude kind. We came on Friday."
SIZES = {"d_model": 32, "max_position_embeddings": 300, "init_std": 0.2}
SIZES |= {f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")}
SIZES |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
T5_SIZES = {"d_model": 32, "d_kv": 8, "num_heads": 3, "d_ff": 48, "num_layers": 2, "decoder_start_token_id": 1}
FAMILIES = {
    "bart": ("bart", SIZES),
    "mbart": ("mbart", SIZES | {"scale_embedding": True, "decoder_start_token_id": 2}),
    "t5": ("t5", T5_SIZES),
    "gated-t5": ("t5", T5_SIZES | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}),
    "mt5": ("mt5", T5_SIZES),
}


def needs_its_base(folder):
    if "denoising" in folder:
        pytest.importorskip("transformers")


def flips():
    """Sources, targets and styles that a tiny base can learn."""
    things, opposites = ["soup", "food", "waiter", "room"], [("bad", "good"), ("awful", "great"), ("rude", "kind")]
    frames = ["The {} was {}.", "The {} is very {}.", "We came and the {} was {}."]
    rows = [("We came on Friday.", "We came on Friday.", style) for style in ("negative", "positive")] * 4
    for frame, thing, (bad, good) in itertools.product(frames, things, opposites):
        negative, positive = frame.format(thing, bad), frame.format(thing, good)
        rows += [(negative, positive, "positive"), (positive, negative, "negative")]
    random.Random(0).shuffle(rows)
    return [list(column) for column in zip(*rows, strict=True)]


def save_base(folder, family="bart", seed=0):
    transformers = pytest.importorskip("transformers")
    kind, sizes = FAMILIES[family]
    bpe = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>"]
    bpe.train_from_iterator([TEXT], 400, min_frequency=1, special_tokens=specials, show_progress=False)
    template = "$A </s>" if "t5" in kind else "<s> $A </s>"
    bpe.post_processor = tokenizers.processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("</s>", 2)])
    whole = tokenizers.Tokenizer.from_str(bpe.to_str())
    transformers.PreTrainedTokenizerFast(tokenizer_object=whole).save_pretrained(folder)

    config = transformers.AutoConfig.for_model(kind, vocab_size=whole.get_vocab_size(), **sizes)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    if "bart" in kind:  # so that a latent tells its token, as a real one does
        network.get_encoder().embed_positions.weight.data *= 0.4
        for weight in network.get_encoder().layers.parameters():
            weight.data *= 0.5 if weight.dim() == 2 else 1
    network.save_pretrained(folder)
    return network


def train_tiny(base, out=None, **settings):
    """With rates and a checker that suit so small a base."""
    settings = {"pairs": flips(), "autoencoder": f"pretrained:{base}", "epochs": 1, "progress": False} | settings
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "training's verdict")
        patch.setattr(editor, "_RATE", 1e-2)
        patch.setattr(checker, "_RATE", 1e-2)
        patch.setattr(assembly, "_CHECKER_SIZE", 32)
        return ef.train(out=out, **settings)
