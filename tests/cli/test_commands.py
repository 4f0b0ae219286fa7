import gzip
import json
import subprocess
import sys

import pytest
import toy

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main

COMMAND = [sys.executable, "-m", "emb2emb_fast"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for style, texts in toy.corpus(60).items():
        (tmp_path / f"{style}.txt").write_text("\n".join(texts) + "\n")
    (tmp_path / "empty.txt").touch()

    def call(*arguments, status=0):
        assert main(arguments) == status
        return capsys.readouterr()

    return call


def test_help_does_not_import_torch():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True, check=True
    )
    assert "rewrite" in imports.stdout
    assert "torch" not in imports.stderr


def test_standard_input_gives_a_line_for_each_line(bundled):
    done = subprocess.run(
        [*COMMAND, "rewrite", "--to", "positive"],
        input="\ufeffBad café.\r\n\r\nRude staff".encode(),
        capture_output=True,
    )
    assert done.stdout.decode().split("\n") == [*bundled.rewrite(["Bad café.", "", "Rude staff"], "positive"), ""]
    assert done.returncode == 0


def test_a_closed_pipe_is_quiet():
    with subprocess.Popen(
        [*COMMAND, "rewrite", "--to", "positive", "Bad food."], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_rewriting_a_table_in_place(run, tmp_path, bundled):
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress(b"id;review\r\n01;Bad food.\r\n02;\r\n"))
    run("rewrite", "--to", "POSITIVE", "--input", str(path), "--output", str(path), "--column", "review")
    assert (
        gzip.decompress(path.read_bytes()).decode()
        == f"id;review\n01;{bundled.rewrite(['Bad food.'], 'positive')[0]}\n02;\n"
    )


def test_a_fault_late_in_the_input_leaves_the_output_as_it_was(run, tmp_path):
    (tmp_path / "a.txt").write_bytes(content := b"Great food!\n" * 2000 + b"caf\xe9\n")
    assert "--encoding" in run("rewrite", "--to", "positive", "--input", "a.txt", "--output", "a.txt", status=2).err
    assert (tmp_path / "a.txt").read_bytes() == content


def test_json_gives_each_sentence_and_plain_output_counts_failures(run):
    record = json.loads(run("rewrite", "--to", "positive", "--json", "Great view. Bad food.").out)
    fields = {"source", "text", "success", "confidence", "quality", "reason", "edits"}
    assert [set(sentence) for sentence in record["sentences"]] == [fields] * 2
    assert record["success"]
    assert "1 of 1 texts" in run("rewrite", "--to", "positive", "--strength", "0", "Bad food.").err


def test_explain_marks_the_changed_words(run):
    lines = run("explain", "--to", "positive", "The soup was terrible.").out.splitlines()
    assert lines[1].endswith("!  The soup was terrible.")
    assert all(mark in lines[-1] for mark in ("terrible-]", "{+"))
    assert "\x1b[32" in run("explain", "--to", "positive", "--color", "always", "Bad food.").out


def test_train_then_info(run):
    output = run(
        "train", "--out", "model", "--minutes", "0.1", "formal=formal.txt", "casual=casual.txt", "Casual=casual.txt"
    )
    assert (output.out, "autoencoder" in output.err) == ("model\n", True)
    facts = json.loads(run("info", "--model", "model", "--json").out)
    assert (facts["styles"], facts["training"]["sentences"]) == (["formal", "casual"], 90)
    assert "negative, positive" in run("info").out


def test_train_on_a_table_and_on_pairs(run, tmp_path, tiny):
    rows = [
        f'"{text}",{style.upper()},{number % 3 or ""}'
        for style, texts in toy.corpus(60).items()
        for number, text in enumerate(texts)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["Text,tone,stars", *rows]))
    run("train", "--out", "table", "--table", "a.csv", "--label", "tone", "stars")
    assert run("rewrite", "--model", "table", "--to", "tone=casual", "--to", "stars=1.3", "the judge").out.strip()
    assert "ASPECT=VALUE" in run("rewrite", "--model", "table", "--to", "casual", "the judge", status=2).err
    assert "1..2" in run("rewrite", "--model", "table", "--to", "stars=3", "the judge", status=2).err
    ef.train(out="pairs", pairs=list(toy.corpus(20).values()), progress=False)
    assert "--overwrite" in run("train", "--out", "pairs", "--pairs", "formal.txt", "casual.txt", status=2).err
    run("train", "--out", "pairs", "--pairs", "formal.txt", "casual.txt", "--unlabelled", "casual.txt", "--overwrite")
    assert run("rewrite", "--model", "pairs", "the judge", "a lamp").out.count("\n") == 2


def test_train_on_two_columns_as_pairs(run, tmp_path, tiny):
    pairs = zip(*toy.corpus(20).values(), strict=True)
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"a": a, "b": b}) + "\n" for a, b in pairs))
    run("train", "--out", "model", "--table", "a.jsonl", "--pairs", "a", "b")
    assert json.loads(run("info", "--model", "model", "--json").out)["training"]["sentences"] == 20


def test_the_augmentation_job(run, tmp_path, bundled):
    texts, targets = ["The soup was terrible.", "The service was great."], ["positive", "negative"]
    rows = [f"{text},{to}" for text, to in zip([*texts, "We came."], [*targets, ""], strict=True)]
    (tmp_path / "a.csv").write_text("\n".join(["text,flip", *rows]))
    output = run("rewrite", "--input", "a.csv", "--to-each", "flip", "--into", "new", "--output", "b.jsonl")
    assert "1 text(s) have no target" in output.err
    *found, last = map(json.loads, (tmp_path / "b.jsonl").read_text().splitlines())
    assert last == {"text": "We came.", "flip": ""}
    for row, text, to in zip(found, texts, targets, strict=True):
        (result,) = bundled.search([text], to)
        scores = {"new_success": True, "new_confidence": pytest.approx(result.confidence, abs=1e-5)}
        assert row == {"text": text, "flip": to, "new": result.text, **scores}

    scores = run("evaluate", "--source", "b.jsonl", "--output", "b.jsonl", "--output-column", "new", "--json")
    assert json.loads(scores.out)["self_bleu"] < 60
    (tmp_path / "a.csv").write_text("\n".join(["text,flip", *rows, "Bad.,happy"]))
    assert "line 5 of a.csv: unknown style" in run("rewrite", "--input", "a.csv", "--to-each", "flip", status=2).err


def test_column_goes_to_the_tables_among_plain_files_and_blank_lines_change_nothing(run, tmp_path):
    texts = ef.read_texts(tmp_path / "formal.txt")
    (tmp_path / "a.tsv").write_text("\n".join(["review", *texts, "", ""]))
    (tmp_path / "long.txt").write_text((tmp_path / "casual.txt").read_text() + "\n\n")
    (tmp_path / "blank.txt").write_text("\n" * len(texts))
    common = "evaluate", "--json", "--bootstrap", "0", "--output", "formal.txt", "--reference"
    clean = run(*common, "casual.txt", "--source", "formal.txt").out
    assert run(*common, "long.txt", "blank.txt", "--source", "a.tsv", "--column", "review").out == clean


def test_evaluate(run):
    files = "--source", "formal.txt", "--output", "casual.txt", "--reference", "casual.txt"
    scores = json.loads(
        run("evaluate", *files, "--to", "casual", "--judge", "formal=formal.txt", "casual=casual.txt", "--json").out
    )
    assert (scores["accuracy"], scores["copy"]["accuracy"], round(scores["bleu"])) == (100, 0, 100)
    assert scores["sari"] > scores["copy"]["sari"] < scores["sari_sentence"]
    table = run("evaluate", *files, "--output", "formal.txt", "--language-model", "casual.txt").out.splitlines()
    assert [line.split()[1] for line in table[2:5]] == ["casual.txt", "formal.txt", "(copy)"]
    assert "Perplexity" in table[0]
    assert "100.00 (100.0–100.0)" in table[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rewrite --to happy text", "unknown style 'happy'"),
        ("rewrite text", "name the style"),
        ("rewrite --to positive --input missing.txt", "cannot read missing.txt"),
        ("rewrite --to positive --input empty.txt", "empty.txt is empty"),
        ("rewrite --to positive --input formal.txt --encoding klingon", "--encoding"),
        ("rewrite --to positive --output no/such/folder text", "cannot write"),
        ("rewrite --to positive --model . text", "has no config.json"),
        ("rewrite --to positive --strength high text", "--strength"),
        ("rewrite --to positive --input formal.txt --column text", "--column cannot apply"),
        ("rewrite --to positive --column text text", "cannot apply"),
        ("evaluate --source formal.txt --output casual.txt --column text", "--column cannot apply"),
        ("train --out model a=formal.txt b=casual.txt --sheet one", "--sheet cannot apply"),
        ("train --out model --table a.csv --pairs a b --column a", "cannot apply"),
        ("train --out model formal.txt", "STYLE=FILE"),
        ("train --out model a=formal.txt b=empty.txt", "empty.txt is empty"),
        ("train --out formal.txt a=formal.txt b=casual.txt", "cannot write"),
        ("evaluate --source formal.txt --output missing.txt", "missing.txt"),
        ("", "COMMAND"),
    ],
)
def test_a_mistake_exits_2_with_one_line(run, arguments, message):
    output = run(*arguments.split(), status=2)
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err
