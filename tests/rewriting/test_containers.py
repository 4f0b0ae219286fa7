"""What `rewrite` takes besides a list, and a target for each text."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import emb2emb_fast as ef

TEXTS = ["The soup was terrible.", "The service was great."]
COLUMNS = {
    "series": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "nullable series": lambda values: pd.Series(values, dtype="string"),
    "numpy": lambda values: np.array(values, dtype=object),
    "arrow": pa.array,
    "chunked arrow": lambda values: pa.chunked_array([values[:1], values[1:]], pa.string()),
    "generator": iter,
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_a_column_works_and_its_missing_values_can_pass(bundled, column):
    first, second = bundled.rewrite(TEXTS, "positive")
    assert bundled.rewrite(column(TEXTS), "positive") == [first, second]
    gappy = [TEXTS[0], None, TEXTS[1]]
    with pytest.raises(ef.InputError, match=r'item 1 .* missing="keep"'):
        bundled.rewrite(column(gappy), "positive")
    found = bundled.rewrite(column(gappy), "positive", missing="keep")
    assert (found[0], pd.isna(found[1]), found[2]) == (first, True, second)


@pytest.mark.parametrize("table", [pd.DataFrame, dict, pa.table, pa.record_batch])
def test_a_whole_table_is_refused_with_the_call_to_use(bundled, table):
    data = table({"id": ["1", "2"], "text": TEXTS})
    calls = [
        lambda: bundled.rewrite(data, "positive"),
        lambda: bundled.search(data, "positive"),
        lambda: bundled.autoencoder.encode(data),
        lambda: ef.rewrite_file(bundled, data, to="positive"),
        lambda: ef.evaluate(data, data),
        lambda: ef.evaluate(TEXTS, TEXTS, data),
        lambda: ef.train({"a": data, "b": data}),
    ]
    for call in calls:
        with pytest.raises(ef.InputError, match=r"data\['text'\]"):
            call()


def test_hugging_face_datasets(bundled):
    datasets = pytest.importorskip("datasets", reason="is not among the test extra's packages")
    data = datasets.Dataset.from_dict({"text": TEXTS})
    wanted = bundled.rewrite(TEXTS, "positive")
    assert bundled.rewrite(data["text"], "positive") == wanted
    with pytest.raises(ef.InputError, match=r"data\['text'\]"):
        bundled.rewrite(data, "positive")


def test_a_target_for_each_text(bundled):
    targets = ["positive", "Negative", 0.3] * 200
    texts = [*TEXTS, TEXTS[1]]
    alone = [bundled.rewrite([text], to)[0] for text, to in zip(texts, targets, strict=False)]
    assert alone[0] != texts[0] and alone[1] != texts[1]
    assert bundled.rewrite(iter(texts * 200), to_each=pd.Series(targets)) == alone * 200


def test_a_text_with_no_target_can_stay(bundled):
    assert bundled.rewrite(TEXTS, to_each=[math.nan, " "], missing="keep") == TEXTS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to_each": ["positive"]}, "2 texts but 1 targets"),
        ({"to_each": iter(["positive"])}, "ends after 1"),
        ({"to_each": iter(["positive"] * 3)}, "more targets than the 2 texts"),
        ({"to_each": ["positive", "happy"]}, "item 1 of to_each: unknown style"),
        ({"to_each": ["positive", None]}, "item 1 of to_each is missing"),
        ({"to_each": "positive"}, "must be a list"),
        ({"to_each": ["positive"] * 2, "to": "positive"}, "not both"),
        ({"to": ["positive", "negative"]}, "to_each"),
        ({"to": "positive", "missing": "drop"}, "missing must be"),
    ],
)
def test_wrong_targets(bundled, options, message):
    with pytest.raises(ef.InputError, match=message):
        bundled.rewrite(TEXTS, **options)


def test_progress_is_shown_only_when_asked(bundled, capsys):
    bundled.rewrite(TEXTS, "positive")
    ef.evaluate(TEXTS, TEXTS)
    assert capsys.readouterr().err == ""
    bundled.rewrite(TEXTS, "positive", progress=True)
    assert "2/2" in capsys.readouterr().err
    ef.evaluate(TEXTS, TEXTS, progress=True)
    assert "2/2" in capsys.readouterr().err
