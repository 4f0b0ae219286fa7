import re

import pytest
import torch

from emb2emb_fast.text.batching import pad
from emb2emb_fast.text.tokenizer import END, MASK
from emb2emb_fast.training.noise import Noise
from emb2emb_fast.training.softmax import sampled_logits

# Tokens 5 to 12 spell the words A, Bc, D, Efg and H.
LETTERS = dict(zip(range(5, 13), "ABcDEfgH", strict=True)) | {MASK: "_", END: "."}
STARTS = torch.tensor([LETTERS.get(token, "").isupper() for token in range(13)])


def noised(weights, **rates):
    tokens, masked = Noise(STARTS, weights, **rates)(pad([list(range(5, 13))] * 500))
    return ["".join(LETTERS.get(token, "") for token in row) for row in tokens.tolist()], masked.tolist()


def test_spans_and_drops_take_whole_words():
    texts, masked = noised(torch.ones(13), drop=0.3, mask=0.5)
    for text, flag in zip(texts, masked, strict=True):
        assert re.fullmatch(r"_?A?_?(Bc)?_?D?_?(Efg)?_?H?_?\.", text)
        assert ("_" in text) == flag
        assert not flag or re.fullmatch(text.replace("_", ".*"), "ABcDEfgH.")
    assert 200 < sum(masked) < 300


def test_spans_form_around_heavy_tokens():
    texts, _ = noised(torch.ones(13).index_fill(0, torch.tensor(8), 1000), drop=0, mask=1)
    assert sum("D" not in text for text in texts) > 400


def test_the_sampled_denominator_is_unbiased():
    features, weight, bias, targets = (
        torch.randn(3, 4),
        torch.randn(3000, 4) / 2,
        torch.randn(3000),
        torch.tensor([9, 2, 9]),
    )
    full, draws = features @ weight.t() + bias, [sampled_logits(features, targets, weight, bias) for _ in range(200)]
    torch.testing.assert_close(draws[0][0][range(3), draws[0][1]], full[range(3), targets])
    mean = torch.stack([logits.exp().sum(1) for logits, _ in draws]).mean(0)
    assert (mean / full.exp().sum(1)).tolist() == pytest.approx([1] * 3, abs=0.05)
