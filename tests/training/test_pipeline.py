import itertools
from dataclasses import replace

import pytest
import torch
import toy

import emb2emb_fast as ef
from emb2emb_fast.training import loop
from emb2emb_fast.training.corpus import Corpus


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(toy.PHRASES, 2)))
def test_learns_every_direction_of_three_styles(toy_folder, source, target):
    assert toy.share_rewritten(ef.Rewriter.load(toy_folder), source, target) >= 0.8


def test_reusing_an_autoencoder_keeps_it_and_learns_new_styles(toy_folder):
    pool = toy.frames(300)
    rewriter = ef.train(
        {"formal": toy.in_style(pool[:150], "formal"), "pirate": toy.in_style(pool[150:], "pirate")},
        autoencoder=toy_folder,
        progress=False,
    )
    torch.testing.assert_close(
        rewriter.autoencoder.state_dict(), ef.Rewriter.load(toy_folder).autoencoder.state_dict(), rtol=0, atol=0
    )
    assert toy.share_rewritten(rewriter, "formal", "pirate") >= 0.8
    assert rewriter.classifier(rewriter.autoencoder.encode(toy.in_style(pool[:1], "pirate"))).item() > 0


def weights(rewriter):
    return torch.cat([value.flatten() for value in rewriter._model.state_dict().values()])


@pytest.mark.parametrize("steps_before_death", [5, 20, 40, 55])
def test_a_killed_run_resumes_to_the_very_same_model(tiny, tmp_path, monkeypatch, steps_before_death):
    whole = ef.train(toy.corpus(60), progress=False)
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", torch.inf)
    schedule, steps = loop.learning_rate_factor, itertools.count()  # every kind of step asks it once

    def dying(*arguments):
        if next(steps) == steps_before_death:
            raise KeyboardInterrupt
        return schedule(*arguments)

    monkeypatch.setattr(loop, "learning_rate_factor", dying)
    with pytest.raises(KeyboardInterrupt):
        ef.train(toy.corpus(60), tmp_path, progress=False)
    with pytest.raises(ef.InputError, match="unfinished run with other data"):
        ef.train(toy.corpus(62), tmp_path, progress=False)
    ef.train(toy.corpus(60), tmp_path, progress=False)
    assert next(steps) == 5 * 12 + 1
    assert torch.equal(weights(ef.Rewriter.load(tmp_path)), weights(whole))
    assert len(list(tmp_path.iterdir())) == 4


def test_a_weak_autoencoder_is_warned_about(tiny):
    with pytest.warns(UserWarning, match="too low for good edits"):
        ef.train(toy.corpus(60), progress=False)


def test_seeds_and_overwriting(tiny, tmp_path):
    before = torch.get_rng_state()
    first = ef.train(toy.corpus(60), tmp_path, progress=False)
    assert torch.equal(torch.get_rng_state(), before)
    with pytest.raises(ef.InputError, match="already holds a model"):
        ef.train(toy.corpus(60), tmp_path)
    with torch.no_grad():
        second = ef.train(toy.corpus(60), tmp_path, seed=1, overwrite=True, progress=False)
    assert not torch.equal(weights(first), weights(second))


@pytest.mark.parametrize("label_free", [False, True])
def test_only_a_taught_autoencoder_depends_on_the_labels(tiny, monkeypatch, label_free):
    first = ef.train(toy.corpus(60), label_free=label_free, progress=False)
    split = Corpus.split
    monkeypatch.setattr(
        Corpus, "split", lambda *given: [replace(part, labels=part.labels.roll(9, 0)) for part in split(*given)]
    )
    second = ef.train(toy.corpus(60), label_free=label_free, progress=False)
    assert torch.equal(first.autoencoder.embedding.weight, second.autoencoder.embedding.weight) == label_free


@pytest.mark.parametrize(
    ("styles", "options", "message"),
    [
        ({"a": ["x"] * 9}, {}, "from 2 to 64 styles"),
        ({"a": ["x"] * 9, "A": ["y"] * 9}, {}, "named twice"),
        ({"a": ["x"] * 9, "b": ["", " "]}, {}, "'b' has no text"),
        ({"a": ["x"] * 9, "b": ["y"]}, {}, "at least 4"),
        ({"a": "file.txt", "b": ["y"]}, {}, "list of strings"),
        (toy.corpus(20), {"minutes": 0}, "minutes"),
        (toy.corpus(20), {"epochs": -1}, "epochs"),
        (toy.corpus(20), {"system": "s2s-freeze"}, "needs pairs"),
        (toy.corpus(20), {"mapping": "cnn"}, "unknown mapping"),
        (toy.corpus(20), {"pairs": [["x"] * 9] * 2}, "only one of"),
        (None, {"pairs": [["x"] * 9, ["y"] * 8]}, "9 sources but 8 targets"),
        (None, {"table": [("x", {"food": "good"})] * 9}, "'food' needs 2 to"),
        (None, {"table": [("x", {"stars": cell}) for cell in "1234?"]}, "mixes numbers"),
        (toy.corpus(20), {"preset": "huge"}, "unknown preset"),
        (toy.corpus(20), {"autoencoder": "nowhere"}, "no model folder"),
        (toy.corpus(20), {"device": "abacus"}, "cannot use the device"),
    ],
)
def test_errors_come_before_anything_is_written(tmp_path, styles, options, message):
    with pytest.raises(ef.InputError, match=message):
        ef.train(styles, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
