"""Decoding far moves, and steering them by what they decode to, on the bundled autoencoder."""

import pytest

import emb2emb_fast as ef
from emb2emb_fast.rewriting.editors.climb import Climb
from emb2emb_fast.text.edits import apply_edits

THINGS = ["soup", "coffee", "service", "pizza"]
FRAMES = [
    "we came here on friday night and the {} was terrible .",
    "my wife ordered the {} , which was bland and cold .",
    "the {} at this location has been awful for years .",
    "i would not recommend the {} to any of my friends .",
]
SOURCES = [frame.format(thing) for frame in FRAMES for thing in THINGS]


def climbed(rewriter, **settings):
    model = rewriter._model
    editor = Climb(model, {**model.config.methods["mean-offset"].settings, **settings})
    found = editor.propose([*map(ef.Passage.unprotected, SOURCES)], [ef.Target(0, 1)], ef.Options())
    firsts = [next(iter(own)) for own in found]
    return [apply_edits(source, first.edits) for source, first in zip(SOURCES, firsts, strict=True)], firsts


def test_steering_keeps_more_of_each_text_and_loses_no_success(bundled):
    (plain, before), (steered, after) = climbed(bundled), climbed(bundled, rounds=8)
    assert [own.score >= 3 for own in after] == [own.score >= 3 for own in before]
    assert sum(own.score >= 3 for own in after) >= 12
    assert ef.evaluate(SOURCES, steered)["self_bleu"] > ef.evaluate(SOURCES, plain)["self_bleu"] + 3


def test_a_beam_does_not_cut_a_far_moved_text_to_a_stub(bundled):
    z = bundled.autoencoder.encode(SOURCES) + 12 * bundled.mean_offset("positive")
    greedy, likeliest = ([text.split() for text in bundled.autoencoder.decode(z, beam)] for beam in (1, 4))
    is_stub = [len(found) < 0.75 * len(plain) for found, plain in zip(likeliest, greedy, strict=True)]
    assert 0 < sum(is_stub) < len(SOURCES)
    wanted = [plain if stub else found for stub, found, plain in zip(is_stub, likeliest, greedy, strict=True)]
    assert bundled._model.decode(z, 4) == wanted


def test_a_folder_cannot_ask_for_endless_rounds(bundled):
    with pytest.raises(ValueError, match="rounds"):
        climbed(bundled, rounds=10**6)
