"""Every experiment, for a few steps on toy text in the corpora's layouts."""

import csv
import json
from collections import defaultdict
from dataclasses import replace

import bases
import pytest
import toy

import emb2emb_fast as ef
from emb2emb_fast.autoencoders.transformer import TransformerConfig
from emb2emb_fast.cli.main import main
from emb2emb_fast.experiments import corpora, sentiment, turkcorpus, wang, workbench
from emb2emb_fast.training import calibration, recipes

FRAMES = toy.frames(1200)
SIDES = [toy.in_style(FRAMES[number::2], style) for number, style in enumerate(("formal", "casual"))]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, files = tmp_path_factory.mktemp("data"), {}
    for label, texts in enumerate(SIDES):
        test, wanted = texts[:4], toy.in_style(FRAMES[label:8:2], ("casual", "formal")[label])
        for corpus in "yelp", "captions", "amazon":
            files[f"{corpus}/sentiment.train.{label}"] = texts[8:] if corpus == "captions" else texts[8:68]
            files[f"{corpus}/sentiment.dev.{label}"], files[f"{corpus}/sentiment.test.{label}"] = texts[4:8], test
            files[f"{corpus}/reference.{label}"] = list(map("\t".join, zip(test, wanted, strict=True)))[::-1]
        files[f"yelp/reference0.{label}"], files[f"wiki/s{label + 1}.train"] = wanted, texts[:40]
    for part, rows in ("dev", slice(0, 3)), ("test", slice(3, 6)):
        files[f"turkcorpus/{part}.source"], files[f"turkcorpus/{part}.reference0"] = (texts[rows] for texts in SIDES)
    for name, lines in (files | {"wiki/unlabelled.txt": SIDES[0][40:60]}).items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("\n".join(lines))
    (root / "cebab").mkdir()
    for name, count in ("train", 30), ("test", 2):
        rows = [
            [text, *[value] * 4]
            for value, texts in zip(("Negative", "Positive"), SIDES, strict=True)
            for text in texts[:count]
        ]
        with (root / "cebab" / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["text", "food", "service", "ambiance", "noise"], *rows])
    return root


@pytest.fixture
def few_steps(tiny, monkeypatch):
    scale = workbench.Scale("small", None, 16, None, 20, defaultdict(lambda: 1), (0, 0.032), None)
    monkeypatch.setitem(workbench.SCALES, "small", scale)
    monkeypatch.setattr(recipes, "_WANG", replace(recipes._WANG, autoencoder=TransformerConfig(16, 2, 4, 8, False, 6)))
    monkeypatch.setattr(calibration, "_STEERING_ROUNDS", 1)
    monkeypatch.setattr(wang, "_STRENGTHS", (1, 2))
    for grid in "STYLE_WEIGHTS", "THRESHOLDS", "MULTIPLIERS":
        monkeypatch.setattr(sentiment, f"_{grid}", (0.5, 0.9))
        monkeypatch.setattr(sentiment, f"_OUR_{grid}", (0.99,))


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        (("wikilarge", "wikilarge-ablation"), (8, 7)),
        (("yelp", "yelp-ablation", "yelp-labels"), (9, 5, 4)),
        (("wang-yelp", "wang-yelp-ablation", "wang-yelp-fixed"), (4, 6, 4)),
        (("wang-captions",), (4,)),
        (("wang-amazon",), (4,)),
        (("cebab",), (5,)),
    ],
    ids=lambda value: str(value[0]),
)
def test_runs_and_a_second_run_repeats_no_work(few_steps, data, tmp_path, monkeypatch, capsys, names, rows):
    results = [ef.reproduce(name, data, tmp_path, progress=False) for name in names]
    assert tuple(len(result["rows"]) for result in results) == rows
    monkeypatch.setattr(workbench.Workbench, "_announce", lambda self, name: pytest.fail(f"{name} ran again"))
    for name, result in zip(names, results, strict=True):
        assert main(["reproduce", name, "--data", str(data), "--out", str(tmp_path)]) == 0
        assert capsys.readouterr().out == (tmp_path / "small" / f"{name}.md").read_text()
        assert json.loads((tmp_path / "small" / f"{name}.json").read_text())["rows"] == result["rows"]
        assert (tmp_path / "small" / f"{name}.png").exists() == bool(result["curves"])


def test_a_point_is_chosen_on_dev_alone():
    scores = [(80, 40), (90, 25), (95, 15), (99, 1)]
    curve = [
        {"setting": at, "dev": {"accuracy": accuracy, "self_bleu": kept}, "test": {"accuracy": 100, "self_bleu": at}}
        for at, (accuracy, kept) in enumerate(scores)
    ]
    assert [sentiment._chosen(curve, enough)["setting"] for enough in (87.1, 95, 100)] == [1, 2, 3]


@pytest.fixture
def simplifications(tmp_path):
    """Ten dev sentences. Three of TurkCorpus's writers and one of ASSET's agree, and the others go their own way."""
    things = ["soup", "food", "waiter", "room", "Friday"]
    frames = [f"The {thing} {verb} {{}} -lrb- cold -rrb- ." for thing in things for verb in ("was", "is")]
    words = {"turkcorpus": ["awful", "bad", "bad", "bad", "warm", "good"], "asset": ["awful", "kind", "bad"]}
    for corpus, (source, *references) in words.items():
        (tmp_path / corpus).mkdir()
        for name, word in [("source", source), *((f"reference{n}", word) for n, word in enumerate(references))]:
            text = "\n".join(frame.format(word) for frame in frames)
            text = text.lower() if corpus == "turkcorpus" else text.replace("-lrb- cold -rrb- ", "(cold)")
            (tmp_path / corpus / f"dev.{name}").write_text(text + "\n" * len(word))  # some end in more blank lines
            (tmp_path / corpus / f"test.{name}").write_text(text.replace("cold", "rude"))
    return tmp_path


def test_the_denoiser_learns_the_rewrites_that_others_bear_out_and_none_that_is_held_out(simplifications, monkeypatch):
    monkeypatch.setattr(turkcorpus, "_KEPT_REFERENCES", 2)
    pairs = list(zip(*turkcorpus.training_pairs(simplifications), strict=True))
    assert len(pairs) == 18
    assert set(pairs[:2]) == {
        ("the soup is awful ( cold ) .", "the soup is bad ( cold ) ."),
        ("the soup is awful (cold).", "the soup is bad (cold)."),
    }


def test_turkcorpus(few_steps, simplifications, tmp_path, monkeypatch):
    bases.save_base(tmp_path / "base")
    scale = replace(workbench.SCALES["small"], denoiser=f"pretrained:{tmp_path / 'base'}")
    monkeypatch.setitem(workbench.SCALES, "small", scale)
    monkeypatch.setattr(turkcorpus, "_STRENGTHS", (1.5,))
    ours, copy = ef.reproduce("turkcorpus", simplifications, tmp_path / "out", progress=False)["rows"].values()
    assert (ours["setting"], copy["self_bleu"]) == ("strength 1.5", pytest.approx(100))

    (simplifications / "asset" / "dev.reference1").write_text("One line.")
    with pytest.raises(ef.InputError, match=r"asset.*dev\.reference1 has 1 line"):
        ef.reproduce("turkcorpus", simplifications, tmp_path / "other", progress=False)


def test_amazons_sources_come_from_its_references(data):
    split = corpora.style_split(data, "amazon", "test")
    assert split.sources[:4] == SIDES[0][3::-1]
    assert split.targets == ["positive"] * 4 + ["negative"] * 4


def test_near_duplicates_of_the_held_out_sources_are_dropped(data):
    assert corpora.near_duplicates(["a b c d", "a b c x", "e d c b a a"], ["a b c d e"]).tolist() == [True, False, True]
    sources, targets, _ = corpora.wikipedia(data)
    assert len(sources) == len(targets) > 0
    assert not set(sources) & set(SIDES[0][:6])


def test_errors(data, tmp_path):
    for arguments, message in (
        (("table9", data, tmp_path), "unknown experiment"),
        (("yelp", data, tmp_path, "huge"), "unknown scale"),
        (("yelp", tmp_path / "none", tmp_path), "no data folder"),
        (("wang-amazon", data / "yelp", tmp_path), "cannot read .*amazon"),
        (("yelp", data, tmp_path), "results for other data"),
    ):
        with pytest.raises(ef.InputError, match=message):
            ef.reproduce(*arguments)
