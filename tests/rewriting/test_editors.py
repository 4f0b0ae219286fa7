"""What every editor promises, on the tiny stored models."""

import re
from pathlib import Path

import mock_gpu
import pytest
import torch
import toy
from bases import needs_its_base
from hypothesis import given, settings
from hypothesis import strategies as st
from stubs import applied

import emb2emb_fast as ef
from emb2emb_fast.rewriting.editors.table import EDITORS

FORMATS = Path(__file__).parent / "formats"
SOURCES = toy.in_style(toy.frames(4, 10_000), "formal")
CASES = [("1", "blank-fill"), ("1", "climb"), ("1", "latent-move"), ("1-pairs", "guided"), ("1-pairs", "latent-move")]
CASES += [("taught", "transduce"), ("3-denoising", "pretrained")]


def folder_of(request, name):
    needs_its_base(name)
    return request.getfixturevalue("taught_folder") if name == "taught" else FORMATS / name


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def search(request):
    folder, editor = request.param
    rewriter = ef.Rewriter.load(folder_of(request, folder))
    return lambda texts, **options: rewriter.search(texts, "casual" if rewriter.styles else None, editor, **options)


def test_every_editor_is_tested():
    assert {editor for _, editor in CASES} == set(EDITORS)


def test_alternatives_are_distinct_and_change_no_first_choice(search):
    results = search(SOURCES, n=3)
    assert [result.text for result in results] == [result.text for result in search(SOURCES)]
    assert any(result.alternatives for result in results)
    for result in results:
        texts = [result.text, *(other.text for other in result.alternatives)]
        assert len(set(texts)) == len(texts) <= 3


def test_keep_and_ban(search):
    assert all("kidding" in result.text and "respect" not in result.text for result in search(SOURCES))
    for ban in "Kidding", "no kidding":
        for result in search(SOURCES, ban=[ban], n=3):
            assert not any(ban.lower() in own.text for own in (result, *result.alternatives))
    assert any(result.edits or result.alternatives for result in search(SOURCES, ban=["kidding"], n=3))
    results = search(SOURCES, keep=["due respect"])
    assert all("due respect" in result.text for result in results)


def test_markup_names_and_numbers_survive(search):
    (result,) = search(['With all due respect, the <b class="respect">judge</b> sold a lamp in the barn.'])
    assert result.text == 'No kidding, the <b class="respect">judge</b> sold a lamp in the barn.'
    (result,) = search(["With all due respect, Bob sold 3 {respect} at lamp.com."], strength=2, n=8)
    assert result.edits or result.alternatives
    assert all(re.search(r"Bob .*3 \{respect\} .*lamp\.com", own.text) for own in (result, *result.alternatives))


def test_a_text_that_is_all_protected_comes_back_without_an_error(search):
    results = search([SOURCES[0], "Bob Zorp", "Zorp"], keep=[SOURCES[0]], n=2)
    assert all(result.source in result.text for result in results)


def test_a_foreign_script_comes_back_unchanged(search):
    (result,) = search(["Еда была ужасной."])
    assert (result.text, result.success) == (result.source, False)


PIECES = ["with all due respect", "the judge", "Bob", "7", "😡", "n't", ",", ".", "(", "<i>", "</i>", "{x}", "\n", "▁"]


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=8), min_size=4, max_size=4), st.sampled_from(["", " "]))
def test_the_edits_give_the_text_and_odd_text_loses_nothing(search, texts, space):
    def marks(text):
        return re.findall(r"</?i>|\{x\}|😡|(?<!\w)7(?!\w)" if space else r"</?i>|\{x\}|😡", text)

    for result in search([space.join(pieces) for pieces in texts], n=2):
        for own in result, *result.alternatives:
            assert applied(own) == own.text
            assert marks(own.text) == marks(result.source)
            assert bool(own.text.strip()) == bool(result.source.strip())
            assert "<unk>" not in own.text


@pytest.mark.skipif(torch.cuda.is_available(), reason="the mock is for machines without a GPU")
@pytest.mark.parametrize(("folder", "editor"), CASES)
def test_a_gpu_gives_the_same_rewrites(request, folder, editor):
    texts = [*SOURCES, "<b>With all due respect</b>, Bob hid 3 zorblats.", "judge"]
    options = {"to": None if "pairs" in folder else "casual", "method": editor, "n": 2, "ban": ["barn"]}
    if editor == "pretrained":  # its toy's alternatives tie to a thousandth, so rounding decides between them
        options["n"] = 1
    path = folder_of(request, folder)
    with ef.use_backend("reference"):  # a denoiser is in float32 there, as on a GPU
        wanted = ef.Rewriter.load(path).rewrite(texts, **options)
    with mock_gpu.plugged_in(), ef.use_backend("torch"):
        assert ef.Rewriter.load(path, "cuda").rewrite(texts, **options) == wanted


def test_the_contributing_guides_editor(monkeypatch):
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
    source, line = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    assert len(source.splitlines()) < 40
    exec(source, names := {})
    ((name, editor),) = eval(f"{{{line}}}", names).items()
    monkeypatch.setitem(EDITORS, name, editor)
    (result,) = ef.Rewriter.load().search(["The <b>food</b> was not good, Bob."], "positive", name, n=2)
    assert (result.text, result.success) == ("The <b>food</b> was good, Bob.", True)
    assert len(result.alternatives) == 1
