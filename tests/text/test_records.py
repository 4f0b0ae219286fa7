import gzip
import json
import sys

import pytest

import emb2emb_fast as ef

TEXTS = ["café, bad", "", 'a "b"\u2028c\x0cd']
LINES = "\n".join(TEXTS) + "\n"
TABLE = 'id,Text\n1,"café, bad"\n\n3,"a ""b""\u2028c\x0cd"\n'
JSON_LINES = "".join(json.dumps({"id": 1, "text": text}) + "\n" if text else "\n" for text in TEXTS)
SAVED_AS = {
    "clean": lambda text: text.encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "no last newline": lambda text: text[:-1].encode(),
}


def write(folder, name, data):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder / name


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(("name", "content"), [("a.txt", LINES), ("a.CSV", TABLE), ("a.jsonl", JSON_LINES)])
def test_every_way_of_saving_gives_the_same_texts(tmp_path, save, name, content):
    assert ef.read_texts(write(tmp_path, name, save(content))) == TEXTS
    assert ef.read_texts(write(tmp_path, f"{name}.gz", gzip.compress(save(content)))) == TEXTS


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "id;text\n1;a, b\n"), ("a.csv", "sep=|\nid|text\n1|a, b\n"), ("a.tsv", "\nid\t TEXT \n1\ta, b\t\n"),
     ("a.csv", 'text\r"a, b"\r'), ("a.csv", '"x, y, z";text\n1;a, b\n')],
)  # fmt: skip
def test_spreadsheet_dialects(tmp_path, name, content):
    assert ef.read_texts(write(tmp_path, name, content)) == ["a, b"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    path = write(tmp_path, "a.txt", "ok\ncafé\n".encode(encoding))
    with pytest.raises(ef.InputError, match="--encoding"):
        ef.read_texts(path)
    assert ef.read_texts(path, encoding=encoding) == ["ok", "café"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "is empty"),
        ("a.txt", "\n \n", "is empty"),
        ("a.txt", "a\rb\r", "carriage returns"),
        ("a.txt", "ok\n" + "x" * 200_000, "line 2 .* longer than the limit"),
        ("a.txt.gz", gzip.compress(b"text\n" * 99, mtime=0)[:-9], "cannot read"),
        ("a.csv", "id,review\n1,a\n", "no column 'text'; choose from 'id', 'review' with --column"),
        ("a.csv", "good food\nbad food\n", "may have no header"),
        ("a.csv", "id,text\n1,a, b\n", "line 2 .* 3 cells under 2 headings"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "not a valid table row"),
        ("a.csv", "text,text\na,b\n", "more than one column"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 .* not JSON"),
        ("a.jsonl", '{"text": 3}\n', "not a string"),
        ("a.txt", b"ok\n" * 9000 + b"caf\xe9\n", "line 9001 of .*a.txt is not utf-8"),
        ("a.txt", "ok\n" * 600 + "x" * 100_001, "line 601 of .*a.txt has 100,001 characters"),
        ("a.csv", 'Title\nid,text\n1,"a\nb"\n' + "2,ok\n" * 596 + "3," + "x" * 100_001, "line 601 of .*a.csv has"),
        ("a.jsonl", '{"text": "ok"}\n' * 600 + json.dumps({"text": "x" * 100_001}), "line 601 of .*a.jsonl has"),
        ("a.json", json.dumps([{"text": "ok"}, {"text": "x" * 100_001}], indent=1), "line 5 of .*a.json has"),
        ("a.csv", 'id,text\n1,ok\n2,"a\n3,b\n4,c\n', "line 3 .* never closed"),
        ("a.csv", 'id,text\n1,"a\n' + "2,b\n" * 300_000, "line 2 .* never closed, or .* 1,000,000"),
        ("a.csv", 'id,text\n1, "a, b"\n', "remove the space"),
        ("a.csv", "# Exported: 2021\nid,review\n1,a\n", "line 2 .* choose from 'id', 'review'"),
        ("a.csv", "id,kind,body\n1,text,a\n", "line 1 .* looks like its header"),
        ("a.csv", ",kind,body\nfirst,text,a\n", "line 1 .* looks like its header"),
        ("a.jsonl", '[\n{"text": "a"}\n]\n', "line 1 .* array.* --format json"),
        ("a.jsonl", '{"review": "a"}\n{"error": "b"}\n', "no column 'text'; choose from 'review', 'error'"),
        ("a.jsonl", '{"review": "a"}\n' * 1001 + '{"error": "b"}\n', "line 1002 .* other keys"),
        ("a.jsonl", '{"text": "cut \\ud83d"}\n', "line 1 .* not valid Unicode"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}\n{"text": "c"}]', "line 3 .* not JSON"),
        ("a.json", '[{"text": "a"},]', "not JSON"),
        ("a.json", '[{"text": "a"}', "not JSON"),
        ("a.json", '{"text": {"0": "a"}}', "one object for each text"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.csv", "id,text\n1,\n", "the text column of .* is empty"),
        ("a.json", "// mine\n[]", "line 1 .* near '// mine"),
        ("a.json", "[1]", "not a JSON object"),
        ("a.xlsx", "id,text\n1,a\n", "not an xlsx workbook"),
        ("a.parquet", "id,text\n1,a\n", "as Parquet"),
        ("a.xls", "id,text\n1,a\n", ".xls files are not supported"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_are_named(tmp_path, name, content, message):
    with pytest.raises(ef.InputError, match=message):
        ef.read_texts(write(tmp_path, name, content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Reviews of March\nid,text\n1,a\n2,b\n"),
        ("a.csv", "Reviews, March\n\nid,text\n1,a\n2,b\n"),
        ("a.csv", '"Reviews, March";;\n;;\nid;text;note\n1;a;\n2;b;\n'),
        ("a.csv", "# Exported: 2021, by me\nid,text\n1,a\n2,b\n"),
        ("a.csv", "# Exported: 2021\ntext\na\nb\n"),
        ("a.csv", "review,review,meta\nid,text,stars\n1,a,1\n2,b,2\n"),
        ("a.csv", '"long\nname",text\n1,a\n2,b\n'),
        ("a.csv", "id,text\n1,a\n2,b\n,\n\n , \n"),
        ("a.csv", 'id, text\n1, "a"\n2, b\n'),
        ("a.csv", f"note,text\n{'x' * 200_000},a\n,b\n"),
        ("a.tsv", "id,text\n1,a\n2,b\n"),
        ("a.tsv", "id;text\n1;a\n2;b\n"),
        ("a.jsonl", '{"text": "a"}\n{"Text": "b"}\n\n\n'),
        ("a.jsonl", '{"review": "a"}\n{"review": "b"}\n'),
        ("a.json", '\ufeff[\r\n {"id": 1, "text": "a"},\r\n {"text": "b"}\r\n]'),
        ("a.json", '{"text": "a"}\n{"text": "b"}\n'),
        ("a.json", '["a", "b"]'),
    ],
    ids=lambda value: value[:24],
)
def test_tables_as_people_have_them_give_the_clean_files_texts(tmp_path, name, content):
    assert ef.read_texts(write(tmp_path, name, content)) == ["a", "b"]


@pytest.mark.parametrize(
    "texts",
    [
        ['"Worst soup ever.', "The staff was rude.", 'The pizza was only 12"', "It was cold."],
        ['"Great" is not the word.', "Fine."],
        ["Fine.", '"Never closed', "Fine."],
    ],
)
@pytest.mark.parametrize("layout", ["{id}\t{text}\n", "{text}\t{id}\n"])
def test_quotes_in_a_tsv_that_quotes_nothing(tmp_path, texts, layout):
    rows = [layout.format(id=number, text=text) for number, text in enumerate(["text", *texts])]
    assert ef.read_texts(write(tmp_path, "a.tsv", "".join(rows))) == texts


def test_a_tsv_that_a_spreadsheet_quoted(tmp_path):
    content = 'id\ttext\n1\t"two\nlines"\n2\t"say ""no"""\n3\t"a\tb"\n'
    assert ef.read_texts(write(tmp_path, "a.tsv", content)) == ["two\nlines", 'say "no"', "a\tb"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.txt", {"column": "text"}, "--column cannot apply"),
        ("a.csv", {"sheet": "one"}, "--sheet cannot apply"),
        ("a.parquet", {"encoding": "cp1252"}, "--encoding cannot apply"),
        ("a.csv", {"format": "yaml"}, "unknown format"),
    ],
)
def test_an_option_that_cannot_apply_is_an_error(tmp_path, name, options, message):
    with pytest.raises(ef.InputError, match=message):
        ef.read_texts(write(tmp_path, name, "id,text\n1,a\n"), **options)


def test_a_label_may_come_late_in_json_lines_but_must_come(tmp_path):
    path = write(tmp_path, "a.jsonl", '{"text": "a"}\n' * 2000 + '{"text": "b", "Tone": 1.5}\n')
    assert list(ef.read_table(path, ["tone"]))[-2:] == [("a", {"tone": None}), ("b", {"tone": 1.5})]
    with pytest.raises(ef.InputError, match="no column 'tnoe'; choose from 'text', 'Tone' with --label"):
        list(ef.read_table(path, ["tnoe"]))


def test_a_json_document_past_the_limit_is_refused(tmp_path):
    with gzip.open(path := tmp_path / "a.json.gz", "wb", compresslevel=1) as file:
        file.writelines([b"["] + [b" " * 10**6] * 101 + [b"not JSON"])
    with pytest.raises(ef.InputError, match=r"100,000,000 characters.*jsonl"):
        ef.read_texts(path)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "emb2emb_fast.text.formats.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ef.InputError, match=r"pyarrow.*\[tables\]"):
        ef.read_texts(write(tmp_path, "a.parquet", "x"))
