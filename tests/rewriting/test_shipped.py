"""`sentiment` and `detox` from end to end, on the real base. The Hub must be reachable, or the base in its cache."""

import copy
import re

import pytest

import emb2emb_fast as ef
from emb2emb_fast.models.folder import SHIPPED, find_folder


def load(name):
    pytest.importorskip("transformers")
    try:
        return ef.Rewriter.load(name)
    except ef.InputError as error:
        if "cannot load the base" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def sentiment():
    return load("sentiment")


@pytest.fixture(scope="module")
def detox():
    return load("detox")


@pytest.mark.parametrize("name", SHIPPED)
def test_each_is_under_12_mb_and_has_a_card_with_its_command(name):
    assert sum(path.stat().st_size for path in SHIPPED[name].iterdir()) < 12e6
    assert "emb2emb train" in (SHIPPED[name] / "README.md").read_text()


def test_a_model_folder_of_that_name_wins_and_any_other_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sentiment").mkdir()
    assert find_folder("sentiment") == SHIPPED["sentiment"]
    (tmp_path / "sentiment" / "config.json").touch()
    assert find_folder("sentiment").resolve() == (tmp_path / "sentiment").resolve()


def test_without_the_base_the_error_says_how_to_get_it(hub):
    pytest.importorskip("transformers")
    with pytest.raises(ef.InputError, match=r"go online once, or .*hf download facebook/bart-base --revision"):
        ef.Rewriter.load("sentiment")


FLIPS = {
    "We didn't like the soup and won't be back.": r"We (liked|loved) the soup and will (definitely )?be back\.",
    "i ca n't recommend it .": r"i (can|highly|can highly) recommend it \.",
    "See bad.org/menu for the <b>awful</b> menu.": r"See bad\.org/menu for the <b>(?!awful)\w+</b> menu\.",
    "Morgan Freeman is just awkward.": r"Morgan Freeman is just (?!awkward)\w+\.",
    "We came on Friday. Maria's $12 soup was AWFUL 😡": r"We came on Friday\. Maria's \$12 soup was (?!AWFUL)[A-Z]+ 😡",
    "The waiter was\nrude and the room was\ndirty.": r"The waiter was\n(polite|friendly) and the room was\nclean\.",
}


def test_sentiment_flips_every_clause_and_keeps_the_rest(sentiment):
    for result, pattern in zip(sentiment.search(list(FLIPS), to="positive"), FLIPS.values(), strict=True):
        assert re.fullmatch(pattern, result.text)
        assert result.success
        assert 0.5 < result.quality < 1


def test_sentiment_leaves_what_is_right_or_foreign(sentiment):
    right, foreign = sentiment.search(["The food was great.", "Das Essen war schrecklich und kalt."], to="positive")
    assert (right.edits, right.success, foreign.edits, foreign.success) == ((), True, (), False)


def test_its_checker_tells_each_kind_of_fault(sentiment):
    rewrites = {
        "The soup was hot and the waiter was polite.": None,
        "The soup was hot and the waiter was rude.": "a clause keeps the old style",
        "The soup was hot and the the was waiter polite.": "the grammar is broken",
        "The hotel was hot and the dentist was polite.": "the meaning changed",
    }
    passages = [ef.Passage.unprotected("The soup was cold and the waiter was rude.")] * len(rewrites)
    verdicts = sentiment.checker.check(passages, list(rewrites), [ef.Target(0, 1)])
    assert [verdict.reason for verdict in verdicts] == list(rewrites.values())


def test_a_degree_is_refused_and_an_endless_sentence_is_no_success(sentiment):
    with pytest.raises(ef.InputError, match="no degrees between its styles"):
        sentiment.rewrite(["The soup was bad."], to=0.7)
    (result,) = sentiment.search(["The soup was bad " + "👩‍👩‍👧‍👧" * 20], to="positive")
    assert (result.edits, result.success) == ((), False)


def test_a_copy_holds_no_base_until_it_needs_one(sentiment):
    model = copy.deepcopy(sentiment)._model
    assert "decoder" not in vars(model)
    assert "_encoder" not in vars(model.autoencoder)


def test_detox_cleans_a_capitalised_oath_and_keeps_names(detox):
    rude = ["This is a Fucking mess, Bob.", "The <b>damn build</b> broke. Who merged this shit? Fix it by 3pm."]
    first, second = detox.search(rude)
    assert (first.text, first.success) == ("This is a mess, Bob.", True)
    assert re.fullmatch(r"The <b>build</b> broke\. Who merged this( \w+)?\? Fix it by 3pm\.", second.text)


def test_detox_leaves_civil_text_and_says_when_it_could_not_clean(detox):
    civil = ["Thank you, the meeting is at 3pm on Tuesday.", "The service was slow and the food was cold."]
    assert [(result.text, result.success) for result in detox.search(civil)] == [(text, True) for text in civil]
    (result,) = detox.search(["This is a fucking mess."], keep=["fucking"])
    assert not result.success
