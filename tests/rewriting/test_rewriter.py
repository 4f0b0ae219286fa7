"""The Rewriter's plumbing. A stub edits and a stub checks, so no test depends on a model's words."""

import json
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stubs import Swap, WordList, applied

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main
from emb2emb_fast.rewriting.checkers.table import CHECKERS
from emb2emb_fast.rewriting.editors.table import EDITORS


@pytest.fixture(scope="module")
def rewriter():
    rewriter = ef.Rewriter.load()
    rewriter.checker = WordList()
    return rewriter


@pytest.fixture
def command(monkeypatch, capsys):
    monkeypatch.setitem(EDITORS, "swap", lambda model, settings: Swap())
    monkeypatch.setitem(CHECKERS, "rated", lambda model, settings: WordList())

    def run(*arguments, status=0):
        assert main(["rewrite", "--to", "positive", "--method", "swap", *arguments]) == status
        return capsys.readouterr()

    return run


def test_a_review_changes_only_where_it_must(rewriter):
    editor = Swap()
    (result,) = rewriter.search(["  The patio is nice.  The soup was cold!\n\nWe left. Rude man. "], "positive", editor)
    assert editor.passages == ["The soup was cold!", "Rude man."]
    assert result.text == "  The patio is nice.  The soup was good!\n\nWe left. good man. "
    assert [sentence.text for sentence in result.sentences][::2] == ["The patio is nice.", "We left."]
    assert (result.success, result.confidence, result.reason, result.alternatives) == (True, 0.9, None, ())


def test_a_very_long_sentence_is_not_cut_off(rewriter):
    source = ", ".join(f"dish {number} was bad" for number in range(3000))
    assert rewriter.rewrite([source], "positive", Swap()) == [source.replace("bad", "good")]


def test_n_gives_distinct_alternatives(rewriter):
    found = rewriter.rewrite(["bad food", "good food", None], "positive", Swap(), n=3, missing="keep")
    assert found == [["good food", "fine food", "nice food"], ["good food"], [None]]
    assert rewriter.rewrite(["bad food"], "positive", Swap(), n=1) == [["good food"]]


def test_keep_and_ban_bind_an_editor_that_ignores_them(rewriter):
    texts = ["The Cold brew.", "The cold soup."]
    kept, edited = rewriter.search(texts, "positive", Swap(), keep="cold brew", ban=iter(["GOOD", "fine soup"]))
    assert (kept.text, kept.success, kept.reason) == (texts[0], False, "unchanged")
    assert edited.text == "The nice soup."


@pytest.mark.parametrize(
    ("from_style", "edited"),
    [(None, ["bad"]), ("Negative", ["good", "bad"]), ("other", ["good", "bad"]), ("positive", [])],
)
def test_from_style_counts_for_more_than_the_checker(rewriter, from_style, edited):
    editor = Swap()
    good, _ = rewriter.search(["good", "bad"], "positive", editor, from_style=from_style)
    assert editor.passages == edited
    assert good.success == ("good" not in edited)


@pytest.mark.parametrize(
    ("text", "reason"),
    [("", "no words"), (" \t", "no words"), (".", "no words"), ("<p></p>", "no words"), ("Еда была bad.", "script")],
)
def test_what_cannot_be_edited_comes_back_with_the_reason(rewriter, text, reason):
    editor = Swap()
    (result,) = rewriter.search([text], "positive", editor, n=3)
    assert (result.text, result.success, result.edits, editor.passages) == (text, False, (), [])
    assert reason in result.reason


PIECES = ["bad", "Rude", "ba\u00add", "food", "good", ". ", "!", " ", " ", "\n", "\u200b", "<b>", "{bad}", "7", "😡"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_applying_the_edits_gives_the_text(rewriter, source):
    (result,) = rewriter.search([source], "positive", Swap(), n=3)
    versions = [result, *result.alternatives]
    assert len({own.text for own in versions}) == len(versions) <= 3
    for own in (*versions, *result.sentences):
        assert applied(own) == own.text
        assert own.success == (own.reason is None)
    assert result.text.count("{bad}") == source.count("{bad}")


def test_streaming_reads_only_a_batch_ahead(rewriter):
    texts = iter(["Good food!"] * 5000)
    assert next(rewriter.stream(texts, "positive", Swap())).text == "Good food!"
    assert len(list(texts)) > 4000


def test_the_command_takes_the_same_options(command):
    options = "-n", "2", "--keep", "cold brew", "--ban", "good", "--from-style", "negative"
    first, second = map(json.loads, command("--json", *options, "A bad day.", "A cold brew.").out.splitlines())
    assert (first["text"], first["edits"], first["reason"]) == ("A fine day.", [[2, 5, "fine"]], None)
    assert [other["text"] for other in first["alternatives"]] == ["A nice day."]
    assert (second["text"], second["success"], second["reason"]) == ("A cold brew.", False, "unchanged")
    assert command("--no-protect", "A {bad} day").out == "A {good} day\n"
    assert "--json or --into" in command("-n", "2", "bad", status=2).err


def test_alternatives_become_columns(command):
    assert command("--n", "2", "--into", "x", "--output-format", "csv", "bad", "good").out.splitlines() == [
        "text,x,x_success,x_confidence,x_2,x_2_success,x_2_confidence",
        "bad,good,true,0.9,fine,true,0.9",
        "good,good,true,0.8,,,",
    ]


def test_a_file_of_many_batches_reads_ban_only_once(rewriter, tmp_path):
    ef.rewrite_file(rewriter, ["bad"] * 600, tmp_path / "out", to="positive", method=Swap(), ban=iter(["good"]))
    assert (tmp_path / "out").read_text() == "fine\n" * 600


def test_loading_and_rewriting_leave_the_random_state_alone():
    before = torch.get_rng_state()
    ef.Rewriter.load().rewrite(["Bad coffee."], "positive")
    assert torch.equal(torch.get_rng_state(), before)


def test_a_rewriter_can_go_to_another_process(bundled):
    texts = ["Bad coffee."]
    assert pickle.loads(pickle.dumps(bundled)).search(texts, "positive") == bundled.search(texts, "positive")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"to": "happy"}, "unknown style 'happy'; choose from negative, positive"),
        ({"to": None}, "name the style"),
        ({"texts": "a"}, "list of strings"),
        ({"texts": [None]}, "item 0 is a NoneType"),
        ({"texts": ["a" * 100_001]}, "limit is 100,000"),
        ({"texts": ["caf\udce9"]}, "not valid Unicode"),
        ({"method": "best"}, "unknown method"),
        ({"method": "guided"}, "needs a model trained on pairs"),
        ({"strength": float("nan")}, "strength"),
        ({"n": 0}, "n must be a whole number from 1 to 32"),
        ({"keep": [3]}, "keep must hold strings"),
        ({"ban": [""]}, "item 0 of ban holds no word"),
        ({"from_style": "sad"}, "the style of the sources: unknown style 'sad'"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_errors(bundled, arguments, message):
    with pytest.raises(ef.InputError, match=message):
        bundled.rewrite(**{"texts": ["a"], "to": "positive"} | arguments)
