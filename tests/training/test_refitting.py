from itertools import chain
from pathlib import Path

import pytest
import torch
import toy

import emb2emb_fast as ef

FORMATS = Path(__file__).parent.parent / "rewriting" / "formats"


def test_a_new_mapping_is_learned_and_saved(tmp_path):
    sides = [toy.in_style(toy.frames(300), style) for style in ("formal", "casual")]
    rewriter, before = ef.Rewriter.load(FORMATS / "1-pairs"), torch.get_rng_state()
    ef.MappingRefitter(rewriter, [*chain(*zip(*sides[::-1], strict=True))]).fit("resnet", epochs=1)
    assert torch.equal(torch.get_rng_state(), before)
    rewriter.save(tmp_path)
    rewriter = ef.Rewriter.load(tmp_path)
    assert isinstance(rewriter.mapping(), ef.ResNet)
    outputs = rewriter.rewrite(toy.in_style(toy.frames(20, 10_000), "casual"), method="offset")
    assert sum(toy.PHRASES["formal"] in text for text in outputs) >= 16


@pytest.mark.parametrize(
    ("folder", "styles", "message"),
    [("1", ["formal"], "a style for each text"), ("1", ["formal", "odd"], "unknown style"), ("1-pairs", "ab", "pairs")],
)
def test_errors(folder, styles, message):
    with pytest.raises(ef.InputError, match=message):
        ef.MappingRefitter(ef.Rewriter.load(FORMATS / folder), ["a", "b"], styles)
