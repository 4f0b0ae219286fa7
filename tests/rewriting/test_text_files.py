"""Rewriting CSV, TSV and JSON, byte for byte."""

import json

import pytest
from shouting import Shouting

import emb2emb_fast as ef


@pytest.fixture
def rewritten(tmp_path):
    def call(name, content, output=None, change=str.upper, **options):
        (tmp_path / name).write_bytes(content.encode())
        ef.rewrite_file(Shouting(change), tmp_path / name, tmp_path / (output or name), **options)
        return (tmp_path / (output or name)).read_bytes().decode()

    return call


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("a.csv", 'id;text;note\n007;{};"a\r\nb"\n"8";"{}";12" bowl\n'),
        ("a.csv", "sep=|\nMy title\n\nid|text|\n1|{}\n||\n2|{}||\n\n"),
        ("a.csv", 'id, text, note\n1,  "{}, {}", "x, ""y"""\n'),
        ("a.csv", "id,text\n1,{}\nid,text\n2,{}\n"),
        ("a.tsv", 'note\ttext\n12" bowl\t{}\n"open\t"{}" {}\n'),
        (
            "a.jsonl",
            '{{"a":1e400,"text" : "{}" ,"b":0.12345678901234567890123,"c":"\\u00e9\\/","d":{{"text":"x"}}}}\n\n',
        ),
        ("a.jsonl", '{{"a": 1.0, "a": -0, "te\\u0078t": "{}"}}\n{{"text": null}}\n'),
        ("a.json", '{{"id":1,"text":"{}","note":"bad"}}'),
        ("a.json", '[\n  {{\n    "text": "{}",\n    "n": [1.50, 2]\n  }} ,\n  {{"text": "{}"}}\n]\n'),
        ("a.json", '["{}", "{}"]'),
        ("a.json", "[ ]"),
    ],
)
def test_only_the_text_changes(rewritten, name, layout):
    assert rewritten(name, layout.format(*["cold"] * 3)) == layout.format(*["COLD"] * 3)


@pytest.mark.parametrize("order", [1, -1])
def test_the_key_is_settled_once(rewritten, order):
    layout = "".join(['{{"text":"{}"}}\n', '{{"error":"request timed out"}}\n'][::order])
    with pytest.warns(UserWarning, match="1 object.* no 'text'"):
        assert rewritten("a.jsonl", layout.format("cold")) == layout.format("COLD")


@pytest.mark.parametrize(("text", "cell"), [("x; y", '"x; y"'), ("=2", "'=2"), ('a "b"', '"a ""b"""'), ("-2", "-2")])
def test_an_edit_is_quoted_as_needed_and_is_no_formula(rewritten, text, cell):
    assert rewritten("a.csv", "text;n\nold;=1+1\n", change=lambda _: text) == f"text;n\n{cell};=1+1\n"


CSV = 'Title\nid,text\n007,"cold, sad"\n,\n8,é\n,\n\n'
OBJECTS = [{"id": "007", "text": "COLD, SAD"}, {"id": "", "text": ""}, {"id": "8", "text": "É"}]


def test_the_output_has_the_format_that_its_name_says(rewritten):
    assert [json.loads(line) for line in rewritten("a.csv", CSV, "b.jsonl").splitlines()] == OBJECTS
    assert json.loads(rewritten("a.csv", CSV, "b.json")) == OBJECTS
    assert rewritten("a.csv", CSV, "b.tsv") == "id\ttext\n007\tCOLD, SAD\n\t\n8\tÉ\n"
    assert rewritten("a.csv", CSV, "b.txt") == "COLD, SAD\n\nÉ\n"
    assert rewritten("a.txt", "a, b\n\nc\n", "b.csv") == 'text\n"A, B"\n""\nC\n'
    assert rewritten("a.csv", "x,text\n1,a\n", "b.out", output_format="jsonl") == '{"x": "1", "text": "A"}\n'


def test_a_format_that_was_named_holds_for_an_output_named_alike(rewritten):
    assert rewritten("a.txt", "id,text\n1,a\n", format="csv") == "id,text\n1,A\n"
    assert rewritten("a.csv", "a, b\n", "b.csv", format="text") == "A, B\n"


def test_converting_json_keeps_every_number_and_late_keys(rewritten):
    content = '[{"text": "a",\n "n": 1e400},\n{"text": "b", "n": 0.12345678901234567890123, "tags": [1.50, true]}]'
    assert rewritten("a.json", content, "b.csv") == (
        'text,n,tags\nA,1e400,\nB,0.12345678901234567890123,"[1.50, true]"\n'
    )
    assert rewritten("a.json", content, "b.jsonl").splitlines()[0] == '{"text": "A", "n": 1e400}'


def test_repeated_headings_lose_no_cell(rewritten):
    assert json.loads(rewritten("a.csv", "a,a,a.1,text\n1,2,3,x\n", "b.jsonl")) == {
        "a": "1",
        "a.2": "2",
        "a.1": "3",
        "text": "X",
    }


def test_text_from_another_format_becomes_no_formula_in_a_csv(rewritten):
    with pytest.warns(UserWarning, match="2 cell.* apostrophe"):
        output = rewritten("a.jsonl", '{"text": "=a1", "by": "@me", "n": -1, "m": "-1.5"}\n', "b.csv")
    assert output == "text,by,n,m\n'=A1,'@me,-1,-1.5\n"


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        (
            "a.csv",
            'text;n\n"=a"\nb;1;;\n;2\n;\n',
            'text;n;new;new_success;new_confidence\n"=a";;\'=A;true;0.75\nb;1;B;true;0.75\n;2;;;\n;\n',
        ),
        (
            "a.json",
            '[{\n  "text": "a"\n}, {"text": ""}]',
            '[{\n  "text": "a",\n  "new": "A",\n  "new_success": true,\n  "new_confidence": 0.75\n}, {"text": ""}]',
        ),
    ],
)
def test_new_columns_stand_beside_the_source(rewritten, name, content, wanted):
    assert rewritten(name, content, into="new") == wanted


@pytest.mark.parametrize(
    ("name", "content", "output", "options", "message"),
    [
        ("a.csv", "text,New\na,b\n", None, {"into": "new"}, "already has a column 'new'"),
        ("a.jsonl", '{"text": "a"}\n' * 600 + '{"text": "a", "n_success": 1}\n', None, {"into": "n"}, "already has"),
        ("a.txt", "a\n", None, {"into": "new"}, "plain text has no columns"),
        ("a.txt", "a\n", None, {"to_each": "to"}, "plain text, and has no column 'to'"),
        ("a.jsonl", '{"text": "a"}\n', None, {"to_each": "to"}, "no column 'to'; choose from 'text' with --to-each"),
        ("a.csv", 'text\na\n"b\nc"\n', "b.txt", {}, "line 3 .* line break"),
        ("a.csv", "text\na\n", "b.csv", {"as_json": True}, "use --into"),
        ("a.jsonl", '{"text": "a", "id": 1}\n', None, {"as_json": True}, "would lose its other columns"),
        ("a.csv", "text\na\n", "b.ods", {}, "not supported"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_refusal_leaves_the_folder_as_it_was(rewritten, tmp_path, name, content, output, options, message):
    with pytest.raises(ef.InputError, match=message):
        rewritten(name, content, output, **options)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}
