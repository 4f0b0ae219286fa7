import json
import random
import shutil
import sys

import pandas as pd
import pytest
import torch
from bases import flips, save_base, train_tiny

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main
from emb2emb_fast.models.config import GRAMMAR, MEANING, STYLE
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.training import loop
from emb2emb_fast.training.denoising import pipeline
from emb2emb_fast.training.faults import Spoiler
from emb2emb_fast.training.pairs import Pair, read_judgments, read_pairs

GOOD, BAD = {"good", "great", "kind"}, {"bad", "awful", "rude"}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    save_base(folder := tmp_path_factory.mktemp("base"))
    return folder


@pytest.fixture(scope="module")
def folder(base, tmp_path_factory):
    train_tiny(base, out := tmp_path_factory.mktemp("task"), epochs=40)
    return out


def weights(rewriter, part):
    return getattr(rewriter._model, part).state_dict()


def test_it_learns_to_flip_and_its_checker_to_read(folder):
    with pytest.warns(UserWarning, match="too few to show that it works. It needs more data"):
        rewriter = ef.Rewriter.load(folder)
    rows = [row for row in zip(*flips(), strict=True) if row[0] != row[1]]
    sources, targets, styles = zip(*rows, strict=True)
    results = rewriter.search(sources, to_each=styles)
    words = [set(result.text.rstrip(".").split()) for result in results]
    flipped = [
        own & (GOOD | BAD) <= (GOOD if style == "positive" else BAD) for own, style in zip(words, styles, strict=True)
    ]
    assert sum(flipped) > 0.8 * len(rows)
    left = rewriter.search(targets, to_each=styles)
    assert sum(result.success and result.text == result.source for result in left) > 0.8 * len(rows)


def test_the_folder_names_its_base_and_holds_none_of_it(base, folder):
    config = json.loads((folder / "config.json").read_text())
    assert config["base"] == {"name": str(base), "revision": None}
    assert {"bleu", "copy_bleu", "verdict"} < config["training"].keys()
    model = pipeline.find_start(folder)
    assert {name.split(".")[0] for name in model.state_dict()} == {"mapping", "adapter", "checker", "writable"}


@pytest.mark.filterwarnings("ignore:training's verdict")
def test_a_missing_or_another_base_is_named(base, tmp_path, monkeypatch):
    own = shutil.copytree(base, tmp_path / "base")
    train_tiny(own, tmp_path / "task")
    save_base(own, seed=1)
    with pytest.raises(ef.InputError, match="not the base that this model was trained on"):
        ef.Rewriter.load(tmp_path / "task")
    shutil.rmtree(own)
    with pytest.raises(ef.InputError, match="is missing; put it back"):
        ef.Rewriter.load(tmp_path / "task")
    assert ef.info(tmp_path / "task")["autoencoder"] == "denoiser"
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ef.InputError, match="install the 'hf' extra"):
        ef.Rewriter.load(tmp_path / "task")


def test_a_base_of_another_type_is_refused(base, tmp_path):
    own = shutil.copytree(base, tmp_path / "base")
    (own / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(ef.InputError, match="of the type 'gpt2'; a base must be one of bart"):
        train_tiny(own)


def test_readings_teach_and_calibrate_only_the_checker(base, folder):
    """This reader accepts nothing that ends in "great", which the pairs teach."""
    rows = [
        (f"{opening} {source}", f"{opening} {target}", style, "meaning" if "great" in target else "ok")
        for source, target, style in zip(*flips(), strict=True)
        for opening in ("", "And", "But", "Very")
    ]
    readings = pd.DataFrame(rows, columns=["source", "rewrite", "style", "verdict"])
    before = ef.Rewriter(pipeline.find_start(folder))
    after = train_tiny(base, autoencoder=folder, readings=readings, only_checker=True, epochs=12)
    torch.testing.assert_close(weights(after, "adapter"), weights(before, "adapter"), rtol=0, atol=0)
    assert after.training_record["calibrated_on"] == "readings"

    passage, positive = ef.Passage.unprotected("The soup was awful."), [ef.Target(0, 1)]
    old, new = (own.checker.check([passage], ["The soup was great."], positive)[0] for own in (before, after))
    assert new.quality < 0.5 < old.quality
    assert new.reason == "the meaning changed"


def test_a_killed_run_goes_on_to_the_same_weights(base, tmp_path, monkeypatch):
    whole = train_tiny(base, epochs=2)
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0.0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "train_checker", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        train_tiny(base, tmp_path, epochs=2)
    assert (tmp_path / ".checkpoints" / "editor.safetensors").exists()
    resumed = train_tiny(base, tmp_path, epochs=2)
    for part in "mapping", "adapter", "checker":
        torch.testing.assert_close(weights(resumed, part), weights(whole, part))


@pytest.mark.filterwarnings("ignore:training's verdict")
def test_the_command_trains_on_a_table_with_a_t5_base(tmp_path, capsys):
    save_base(tmp_path / "base", "gated-t5")
    pd.DataFrame(dict(zip("abc", flips(), strict=True))).to_csv(tmp_path / "pairs.csv", index=False)
    data = ["--table", str(tmp_path / "pairs.csv"), "--pairs", "a", "b", "--pair-styles", "c"]
    settings = ["--autoencoder", f"pretrained:{tmp_path / 'base'}", "--epochs", "1", "--out", str(tmp_path / "task")]
    main(["train", *data, *settings])
    assert "verdict: Failed" in capsys.readouterr().err
    assert ef.Rewriter.load(tmp_path / "task").styles == ["negative", "positive"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "small"}, "does not take a preset"),
        ({"unlabelled": ["Some text."]}, "does not take unlabelled text"),
        ({"only_checker": True}, "give the folder of a trained model"),
        ({"pairs": [["Same."] * 5, ["Same."] * 5]}, "nothing to learn"),
        ({"pairs": [["word " * 90] * 5, ["b"] * 5]}, "every pair has a side of more than 80 words"),
        ({"pairs": [["a"] * 5, ["b"] * 5, ["x", "y"]]}, "5 sources but 2 styles"),
        ({"pairs": [["a"] * 4, ["b"] * 4, ["x", "y", None, "x"]]}, "pair 3 names no style"),
        ({"pairs": [["a", ""], ["b", "c"]]}, "1 usable pair"),
    ],
)
def test_what_it_cannot_use_is_refused(base, settings, message):
    with pytest.raises(ef.InputError, match=message):
        train_tiny(base, **settings)


def test_a_model_is_trained_further_only_in_its_own_styles(base, folder):
    with pytest.raises(ef.InputError, match="must name each target's style: negative, positive"):
        train_tiny(base, autoencoder=folder, pairs=flips()[:2])
    with pytest.raises(ef.InputError, match="or the folder of a model on it"):
        train_tiny(base, autoencoder=pipeline.find_start(folder).autoencoder)
    with pytest.raises(ef.InputError, match="unknown style 'formal'"):
        train_tiny(base, autoencoder=folder, pairs=[*flips()[:2], ["formal"] * 80])


def test_no_held_out_source_is_trained_on_in_either_direction():
    pairs, _ = read_pairs(flips())
    trained, held = pipeline._split(pairs, seed=0)
    assert held
    assert not {pair.source for pair in held} & {text for pair in trained for text in pair[:2]}


def test_styles_are_one_in_any_letter_case_and_blank_pairs_are_left_out():
    columns = [["a", "b", " ", "c", "d", ""], ["A", "B", "x", "C", "D"], ["Up", "down", "", " up", "DOWN"]]
    expected = [Pair("a", "A", 0), Pair("b", "B", 1), Pair("c", "C", 0), Pair("d", "D", 1)]
    assert read_pairs(columns) == (expected, ["Up", "down"])


def test_readings_skip_unread_rows_and_name_a_wrong_verdict(tmp_path):
    path = tmp_path / "read.csv"
    path.write_text("\ufeffSource,Rewrite,Verdict\r\na,b, OK\r\nc,d,\r\ne,f,Style\r\n", newline="")
    assert [(own.source, own.verdict) for own in read_judgments(path, [])] == [("a", 0), ("e", STYLE)]
    path.write_text("source,rewrite,verdict\na,b,ok\nc,d,fine\n")
    with pytest.raises(ef.InputError, match="row 2 of the readings: unknown verdict 'fine'"):
        read_judgments(path, [])


def test_each_fault_differs_from_both_sides_and_a_style_fault_keeps_an_old_word():
    source, target = (
        ["the", "soup", "was", "awful", "and", "the", "waiter", "was", "rude", "."],
        ["the", "soup", "was", "great", "and", "the", "waiter", "was", "kind", "."],
    )
    known = Frequencies({"the": 900, "was": 900, "and": 900, ".": 900})
    spoiler = Spoiler(known, [["a", "lovely", "sunny", "terrace"]], random.Random(0))
    faults = [spoiler.spoil(source, target) for _ in range(100)]
    assert {verdict for _, verdict in faults} == {STYLE, GRAMMAR, MEANING}
    for words, verdict in faults:
        assert words not in (source, target)
        assert bool({"awful", "rude"} & set(words)) == (verdict == STYLE)
