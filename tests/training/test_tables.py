"""Tables and pairs as people have them."""

import unicodedata
import warnings

import pandas as pd
import pyarrow as pa
import pytest
import toy

import emb2emb_fast as ef
from emb2emb_fast.models.aspects import Aspect, Aspects
from emb2emb_fast.rewriting.targets import parse_targets
from emb2emb_fast.training import pipeline

TEXTS = toy.in_style(toy.frames(15), "formal")
OTHERS = toy.in_style(toy.frames(15), "casual")
TONES = ["calm", "loud", "soft"] * 5


@pytest.fixture
def examples(monkeypatch):
    """Calls `train`, and gives what it read instead of training."""

    class Read(Exception):
        pass

    def stop(*arguments):
        raise Read(real(*arguments))

    def call(*arguments, **options):
        with pytest.raises(Read) as caught:
            ef.train(*arguments, **options)
        return caught.value.args[0]

    real = pipeline.Examples
    monkeypatch.setattr(pipeline, "Examples", stop)
    return call


def rows(labels):
    return [(text, {"tone": label}) for text, label in zip(TEXTS, labels, strict=True)]


@pytest.mark.parametrize("table", [pd.DataFrame, dict, pa.table])
def test_a_data_frame_gives_what_its_rows_give(examples, table):
    data = table({"review": [*TEXTS, None], "tone": [None, *TONES[1:], "odd"], "other": [*OTHERS, None]})
    assert (
        examples(table=data, labels="tone", column="review").digest == examples(table=rows([None, *TONES[1:]])).digest
    )
    assert examples(table=data, pairs=("review", "other")).digest == examples(pairs=(TEXTS, OTHERS)).digest


def test_a_frame_may_come_first_or_be_the_pairs(examples):
    data = pd.DataFrame({"text": TEXTS, "tone": TONES, "other": OTHERS})
    assert examples(data, labels=["tone"]).digest == examples(table=rows(TONES)).digest
    assert examples(pairs=data[["text", "other"]]).digest == examples(pairs=(TEXTS, OTHERS)).digest


def test_pairs_are_two_columns_of_a_file(examples, tmp_path):
    pd.DataFrame({"after": OTHERS, "before": TEXTS}).to_excel(path := tmp_path / "a.xlsx")
    assert examples(table=path, pairs=("before", "after")).digest == examples(pairs=(TEXTS, OTHERS)).digest


def test_blank_lines_after_one_side_do_not_count(examples):
    assert examples(pairs=([*TEXTS, "", " "], OTHERS)).digest == examples(pairs=(TEXTS, OTHERS)).digest


def test_decimal_commas_are_a_graded_scale(examples, tmp_path):
    lines = [f"{text};{rating}" for text, rating in zip(TEXTS, ["1,0", "2,5", "4,5"] * 5, strict=True)]
    (path := tmp_path / "a.csv").write_text("\n".join(["text;rating", *lines, ";40,0"]))
    read = examples(table=path, labels=["rating"])
    assert read.aspects.all == [Aspect("rating", ["1.0", "4.5"], graded=True)]
    assert read.labels[:3, 0].tolist() == pytest.approx([0, 1.5 / 3.5, 1])
    assert parse_targets(read.aspects, "rating=4")[0].level == pytest.approx(3 / 3.5)
    assert parse_targets(read.aspects, "rating=2,5") == parse_targets(read.aspects, "rating=2.5")


def test_a_label_is_one_style_however_its_accents_are_composed(examples):
    composed, decomposed = (unicodedata.normalize(form, "négatif") for form in ("NFC", "NFD"))
    aspects = examples(table=rows([composed, decomposed, "positif"] * 5)).aspects
    assert aspects.styles == [composed, "positif"]
    assert parse_targets(aspects, decomposed)[0].style == 0
    stored = Aspects([Aspect("", [composed, decomposed])])  # as an earlier model may have them
    assert [parse_targets(stored, name)[0].style for name in stored.styles] == [0, 1]


def test_a_label_that_is_no_style_by_default_is_warned_about(examples):
    table = rows(["calm", "loud", "Unknown"] * 5)
    with pytest.warns(UserWarning, match="5 row.* 'unknown'.* --unstated"):
        assert examples(table=table).aspects.styles == ["calm", "loud"]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert examples(table=table, unstated=["unknown"]).aspects.styles == ["calm", "loud"]
        assert examples(table=table, unstated=[""]).aspects.styles == ["calm", "loud", "Unknown"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": rows(["1,000", "2,500", "900"] * 5)}, "decimals or thousands"),
        ({"table": [*rows([1, 2, 4] * 5), ("Total", {"tone": 35})]}, "from 1 to 35.* total"),
        ({"table": pd.DataFrame({"text": TEXTS})}, r"labels=\[LABEL\]"),
        ({"table": {"text": TEXTS, "tone": TONES}, "labels": "mood"}, "no column 'mood'; choose from 'text', 'tone'"),
        ({"table": {"text": TEXTS, "tone": TONES[1:]}, "labels": "tone"}, "differ in length"),
        ({"pairs": pd.DataFrame({"a": TEXTS, "b": TEXTS, "c": TEXTS})}, "name its two columns"),
        ({"styles": toy.corpus(20), "labels": ["tone"]}, "columns of a table"),
        ({"pairs": ([*TEXTS, ""], OTHERS[1:])}, "15 sources but 14 targets"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ef.InputError, match=message):
        ef.train(**options)
