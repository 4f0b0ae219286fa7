import gzip
import json

import pytest

import emb2emb_fast as ef
from emb2emb_fast.text.files import atomic_write
from emb2emb_fast.text.records import read_records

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
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_are_named(tmp_path, name, content, message):
    with pytest.raises(ef.InputError, match=message):
        ef.read_texts(write(tmp_path, name, content))


def test_other_columns_pass_through_and_no_formula_is_made(tmp_path):
    _, row = read_records(write(tmp_path, "a.csv", 'id;text;note\n007;not =2;"a\nb"\n'))
    assert row.render("x; y") == '007;"x; y";"a\nb"'
    assert row.render("=2") == '007;\'=2;"a\nb"'


def test_a_failed_write_leaves_the_old_file_and_a_good_one_keeps_links_and_mode(tmp_path):
    path, link = write(tmp_path, "a.txt", "old"), tmp_path / "link"
    path.chmod(0o600)
    link.symlink_to(path)
    with pytest.raises(KeyboardInterrupt), atomic_write(link) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (path.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)
