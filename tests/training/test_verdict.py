from types import SimpleNamespace

import pytest
import toy

import emb2emb_fast as ef
from emb2emb_fast.training.verdict import HeldOut, assess

FRAMES = toy.frames(60, skip=5000)
SOURCES, TARGETS = (toy.in_style(FRAMES, style) for style in ("formal", "casual"))
PAIRS = HeldOut(SOURCES, TARGETS)
STYLES = HeldOut(SOURCES, None, ["casual"] * 60, [toy.corpus(40)])
RIGHT = dict(zip(SOURCES, TARGETS, strict=True))


def rewriter(change, restores=90):
    def rewrite(texts, to_each):
        return [change(text) for text in texts]

    return SimpleNamespace(methods=["auto"], rewrite=rewrite, training_record={"reconstruction_bleu": restores})


@pytest.mark.parametrize(
    ("held_out", "model", "start"),
    [
        (PAIRS, rewriter(RIGHT.get), "Passed: it comes nearer to the targets"),
        (PAIRS, rewriter(RIGHT.get, restores=30), "Passed"),  # the targets are the better evidence
        (PAIRS, rewriter(str), "Failed: it comes little or no nearer"),
        (PAIRS, rewriter(lambda text: RIGHT[text] if text in SOURCES[:3] else text), "Failed: it comes little"),
        (STYLES, rewriter(RIGHT.get), "Passed: most rewrites have the target style (100% against copying's 0%)"),
        (STYLES, rewriter(str), "Failed: too few rewrites have the target style"),
        (STYLES, rewriter(lambda _: "no kidding ."), "Failed: its rewrites keep too little"),
        *((STYLES, rewriter(RIGHT.get, restores), "Failed: its autoencoder restores") for restores in (2, 16, 29)),
        (HeldOut(SOURCES[:9], TARGETS[:9]), rewriter(RIGHT.get), "Failed: 9 held-out text(s) are too few"),
        (HeldOut([], []), rewriter(str), "Failed: 0 held-out"),
        (HeldOut(SOURCES, None, ["a"] * 60, [{"a": ["x"], "b": ["y"]}]), rewriter(str), "Failed: the texts have too"),
    ],
)
def test_each_kind_of_failure_is_named(held_out, model, start):
    found = assess(model, held_out, examples=5000)
    assert found.verdict.startswith(start)
    assert found.passed == start.startswith("Passed")


@pytest.mark.parametrize(
    ("change", "pretrained", "passed"),
    [
        (lambda text: RIGHT[text].replace(" a ", " one ").replace(".", "!"), True, True),
        (
            lambda text: RIGHT[text].replace(" a ", " one ").replace(".", "!"),
            False,
            False,
        ),  # a small model's other edits are garble
        (lambda text: text.replace(toy.PHRASES["formal"], "").replace(" a ", " one "), True, False),
        (lambda _: "no kidding , the", True, False),
    ],
)
def test_a_paraphrase_passes_by_making_the_targets_edits(change, pretrained, passed):
    found = assess(rewriter(change), PAIRS, 5000, pretrained=pretrained)
    assert (found.passed, "edits that the targets make" in found.verdict) == (passed, passed)


def test_the_advice_fits_the_run():
    few, many, pretrained = (
        assess(rewriter(str), PAIRS, examples, pretrained=given).verdict
        for examples, given in ((400, False), (17_000, False), (17_000, True))
    )
    assert "more data: it had 400 examples" in few
    assert "more minutes" in many
    assert ['autoencoder="pretrained"' in verdict for verdict in (few, many, pretrained)] == [True, True, False]
    unpaired = assess(rewriter(str), HeldOut(PAIRS.sources), 400).verdict
    assert ["--teacher" in verdict for verdict in (unpaired, few)] == [True, False]


def test_it_stops_when_the_time_is_up():
    assert [assess(rewriter(str), PAIRS, 1, seconds).scores["held_out"] for seconds in (0, 1000)] == [25, 60]


def test_a_good_run_passes(toy_folder):
    record = ef.Rewriter.load(toy_folder).training_record
    assert (record["passed"], record["held_out"], record["copy_accuracy"]) == (True, 21, 0)
    assert record["accuracy"] >= 80


def test_a_failure_is_printed_stored_and_repeated_on_loading(tiny, tmp_path, capsys):
    frames = toy.frames(250)
    ef.train(out=tmp_path, pairs=[toy.in_style(frames, style) for style in ("formal", "casual")])
    printed = capsys.readouterr().err
    assert (printed.count("\n  - "), printed.count("\n  + ")) == (5, 5)
    with pytest.warns(UserWarning, match="Failed: it comes little or no nearer"):
        record = ef.Rewriter.load(tmp_path).training_record
    assert f"{record['bleu']} (copying: {record['copy_bleu']})" in printed
    assert record["verdict"] in printed
    assert "due respect" not in (tmp_path / "config.json").read_text()


def test_a_source_that_training_read_proves_nothing(tiny):
    with pytest.warns(UserWarning, match="Failed: 0 held-out"):
        ef.train(pairs=[SOURCES[:10] * 30, TARGETS[:10] * 30], progress=False)
