"""Pairs with styles teach a small model of those styles."""

import itertools
import warnings

import pytest
import torch
import toy

import emb2emb_fast as ef

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DIRECTIONS = list(itertools.permutations(toy.PHRASES, 2))
COLUMNS = toy.styled_pairs(300)


def test_it_learns_every_direction_and_keeps_all_that_it_had(taught_folder, toy_folder):
    rewriter, before = ef.Rewriter.load(taught_folder), ef.Rewriter.load(toy_folder)
    assert min(toy.share_rewritten(rewriter, *direction, count=20) for direction in DIRECTIONS) >= 0.9
    assert rewriter.training_record["passed"]
    weights = rewriter._model.state_dict()
    assert all(torch.equal(weights[name], weight) for name, weight in before._model.state_dict().items())
    assert rewriter.methods == before.methods


def test_only_readings_give_a_quality_and_they_decide_it(taught_folder):
    """This reader refuses every rewrite into one style."""
    sources, targets, styles = COLUMNS
    verdicts = ["meaning" if style == "pirate" else "ok" for style in styles]
    (source,) = toy.in_style(toy.frames(1, 10_000), "formal")
    before = ef.Rewriter.load(taught_folder)
    assert [(result.success, result.quality) for result in before.search([source], "pirate")] == [(True, None)]

    readings = {"source": sources, "rewrite": targets, "style": styles, "verdict": verdicts}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the verdict is not at issue
        after = ef.train(pairs=COLUMNS, autoencoder=taught_folder, readings=readings, only_checker=True, progress=False)
    texts = toy.in_style(toy.frames(1, 10_000), "casual") + toy.in_style(toy.frames(1, 10_000), "pirate")
    passages = [ef.Passage.unprotected(source)]
    liked, refused = (after.checker.check(passages, [text], [ef.Target(0, at)])[0] for at, text in enumerate(texts, 1))
    assert liked.quality > 0.7 > 0.3 > refused.quality
    assert (liked.reason, refused.reason) == (None, "content was lost or invented")
    torch.testing.assert_close(after._model.transducer.state_dict(), before._model.transducer.state_dict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"autoencoder": None}, "a small model of those styles to teach"),
        ({"autoencoder": "bundled"}, "unknown style"),
        ({"only_checker": True}, "a model that pairs have taught"),
        ({"preset": "paper"}, "does not take a preset"),
        ({"pairs": [COLUMNS[0], COLUMNS[0], COLUMNS[2]]}, "nothing to learn"),
        ({"pairs": COLUMNS[:2], "readings": "readings.tsv"}, "only from pairs with styles"),
    ],
)
def test_mistakes(toy_folder, options, message):
    with pytest.raises(ef.InputError, match=message):
        ef.train(**{"pairs": COLUMNS, "autoencoder": toy_folder} | options)
