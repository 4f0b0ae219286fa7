"""The bundled model on random tables, which other libraries write and read."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emb2emb_fast as ef

FORMATS = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"]
COMPLAINT = "The soup was terrible."

PIECES = ["a", "007", "1,5", " ", ",", ";", '"', "'", "\n", "\\", "é", "字", "😡", "<b>", "&", "{", "null", "|"]
STRINGS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
TEXTS = st.lists(st.sampled_from([COMPLAINT, "Rude, slow staff!", "Great view.", *PIECES]), min_size=1, max_size=3)
TYPED = [st.integers(-(10**14), 10**14), st.integers(-999, 999).map(lambda n: n / 8), st.booleans(), STRINGS]


@st.composite
def tables(draw, format):
    kinds = [STRINGS] if format in ("csv", "tsv") else [kind | st.none() for kind in TYPED]
    names = draw(st.lists(st.sampled_from(["id", "a b", "é", 'x"y', "a,b;c", "Note"]), max_size=4, unique=True))
    columns = {name: draw(st.sampled_from(kinds)) for name in names} | {"text": TEXTS.map(" ".join)}
    order = draw(st.permutations(list(columns)))
    rows = draw(st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=5))
    rows[-1]["text"] = COMPLAINT
    return [{name: row[name] for name in order} for row in rows]


def save(path, rows):
    format = path.suffix[1:]
    if format == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif format == "xlsx":
        book = openpyxl.Workbook()
        for cells in list(rows[0]), *(list(row.values()) for row in rows):
            book.active.append(cells)
        book.save(path)
    elif format == "json":
        path.write_text(json.dumps(rows, indent=2, ensure_ascii=False), encoding="utf-8")
    elif format == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if format == "csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)


def load(path):
    format = path.suffix[1:]
    if format == "parquet":
        return pq.read_table(path).to_pylist()
    if format == "xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
        return [dict(zip(names, row, strict=True)) for row in rows]
    with path.open(newline="", encoding="utf-8") as file:
        if format in ("csv", "tsv"):
            return list(csv.DictReader(file, delimiter="," if format == "csv" else "\t"))
        return json.load(file) if format == "json" else [json.loads(line) for line in file]


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=15)
@given(data=st.data())
def test_strength_0_changes_nothing_and_1_the_text_alone(bundled, tmp_path, format, data):
    rows = data.draw(tables(format))
    source, output = tmp_path / f"in.{format}", tmp_path / f"out.{format}"
    save(source, rows)
    ef.rewrite_file(bundled, source, output, to="positive", strength=0)
    assert load(output) == rows

    ef.rewrite_file(bundled, source, output, to="positive")
    texts = bundled.rewrite([row["text"] for row in rows], "positive")
    assert texts[-1] != COMPLAINT
    assert load(output) == [row | {"text": text} for row, text in zip(rows, texts, strict=True)]


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=8)
@given(rows=tables("csv"))
def test_strings_go_into_every_other_format_unchanged(bundled, tmp_path, format, rows):
    save(source := tmp_path / f"in.{format}", rows)
    for other in FORMATS:
        ef.rewrite_file(bundled, source, output := tmp_path / f"out.{other}", to="positive", strength=0)
        assert load(output) == rows


PEAKS = """
import re, sys
from pathlib import Path
import emb2emb_fast as ef
from shouting import Shouting
for name in sys.argv[1:]:
    ef.rewrite_file(Shouting(), name, name)
    print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_peak_memory_is_flat(tmp_path, format):
    """The larger table holds 60 MB of text."""
    paths = []
    for count in 20_000, 200_000:
        paths.append(tmp_path / f"{count}.{format}")
        save(paths[-1], [{"text": f"review {row}", "note": f"{row:06} " * 42} for row in range(count)])
    done = subprocess.run(
        [sys.executable, "-c", PEAKS, *paths], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    small, large = map(int, done.stdout.split())
    assert large - small < 25_000  # kB
    for path in paths:
        path.unlink()
