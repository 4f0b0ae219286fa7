"""What the bundled model writes. These tests alone depend on its words."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import emb2emb_fast as ef
from emb2emb_fast.text.words import word_forms

METHODS = ["auto", "offset", "mean-offset", "fgim", "offset+fgim"]
PRAISE = re.compile(
    r"great|good|delicious|amazing|excellent|friendly|awesome|wonderful|nice|fantastic|best|perfect|fresh|hot|warm"
    r"|polite|funny|kind",
    re.I,
)
BLAME = re.compile(r"cold|rude|terrible|awful|horrible|worst|bad|bland|mediocre|poor|disappoint|\bnot\b", re.I)


def test_both_complaints_are_turned(backend, bundled):
    (text,) = bundled.rewrite(["The food was cold and the waiter was rude."], to="positive")
    assert re.fullmatch(r"The food .* the waiter .*\.", text)
    assert len(PRAISE.findall(text)) >= 2
    assert not BLAME.search(text)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("beam", [1, 5])
def test_every_method_moves_both_ways(bundled, method, beam):
    assert PRAISE.search(bundled.rewrite(["The service was terrible."], "Positive", method, beam=beam)[0])
    assert BLAME.search(bundled.rewrite(["The service was great."], "negative", method, beam=beam)[0])


@pytest.mark.parametrize(
    "item",
    ["Xiomara", "McDonald's", "$12.50", "45", "https://a.example/x?y=1", "😡", "zorblat", "@joe_b", "Taco  Bell"],
)
def test_what_the_model_cannot_spell_survives(bundled, item):
    (result,) = bundled.search([f"The pizza for {item} was awful."], "positive")
    assert item in result.text
    assert result.success
    assert "awful" not in result.text


def test_the_output_keeps_the_inputs_tokenization(bundled):
    typed, tokenized = bundled.rewrite(
        ["I didn't wait, and the food was great!", "i did n't wait , and the food was great !"], "negative"
    )
    assert tokenized.split() == word_forms(typed)
    assert typed.startswith("I didn't wait, ")


def test_a_review_changes_only_where_it_must(bundled):
    (result,) = bundled.search(["The patio is lovely. The soup was terrible! We came on Friday. Rude man."], "positive")
    assert [bool(sentence.edits) for sentence in result.sentences] == [False, True, False, True]
    assert result.confidence == min(sentence.confidence for sentence in result.sentences[1::2]) > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_a_sentence_with_the_style_comes_back_unchanged(bundled, method):
    assert bundled.rewrite(["Great  food!", "", " \t"], "positive", method) == ["Great  food!", "", " \t"]


def test_only_the_opinion_of_a_long_sentence_changes(bundled):
    trip = (
        "We drove up from the coast on Friday morning with the kids and the dog in the back, stopped for fuel near the"
        " old harbour, parked behind the church on the main square, walked down the hill past the market, "
    )
    (text,) = bundled.rewrite(
        [trip + "and at the small restaurant there the waiter was rude to all of us."], "positive"
    )
    assert text.startswith(trip)
    assert "rude" not in text


def test_a_failure_is_flagged(bundled):
    (result,) = bundled.search(["The soup was terrible."], "positive", strength=0)
    assert (result.text, result.success) == (result.source, False)
    assert result.confidence < 0.1


def test_strength_trades_the_source_for_style(bundled):
    texts = [
        f"{who} {what}."
        for who in ("We", "My wife and I")
        for what in (
            "waited an hour and left with no food",
            "asked twice for the bill",
            "were told to sit outside in the cold",
        )
    ]
    weak, strong = (bundled.search(texts, "positive", strength=strength) for strength in (0.2, 2))
    assert sum(result.confidence for result in weak) < sum(result.confidence for result in strong)
    kept = [ef.evaluate(texts, [result.text for result in results])["self_bleu"] for results in (weak, strong)]
    assert kept[0] > kept[1]


@given(
    st.lists(
        st.sampled_from(
            ["awful", "food", "Bob", "7", "😡", "n't", ",", ".", "(", "é", "<unk>", "▁", "字", "\n", "not"]
        ),
        max_size=9,
    ),
    st.sampled_from(["", " "]),
    st.sampled_from(METHODS),
)
def test_odd_text_gains_no_placeholder_and_loses_no_symbol(bundled, pieces, space, method):
    source = space.join(pieces)
    (text,) = bundled.rewrite([source], "positive", method)
    assert "_num_" not in text
    assert text.count("<unk>") <= source.count("<unk>")
    assert bool(text.strip()) == bool(source.strip())
    if method == "auto":
        assert [mark for mark in text if mark in "7😡.(▁字\n"] == [mark for mark in source if mark in "7😡.(▁字\n"]


def test_results_do_not_depend_on_the_batch(bundled):
    texts = ["Bad coffee.", "The room was dirty and the bed was hard, so we left.", "Never again!"]
    assert bundled.rewrite(texts * 175, "positive") == [bundled.rewrite([text], "positive")[0] for text in texts] * 175


@pytest.mark.parametrize(
    ("source", "to", "pattern"),
    [
        ("I can't recommend it.", "positive", r"I can recommend it\."),
        ("I won't be back.", "positive", r"I will be back\."),
        ("I cannot recommend it.", "positive", r"I can recommend it\."),
        ("I don't like it.", "positive", r"I (\w+ )?like it\."),
        ("We didn't like the soup and won't be back.", "positive", r"We (enjoyed|liked) the soup and will be back\."),
        ("See bad.org/menu for the awful menu.", "positive", r"See bad\.org/menu for the PRAISE menu\."),
        ("The well-cooked steak was first-rate.", "negative", r"The well-cooked steak was (blah|sloppy|BLAME)\."),
        ("It was a beautiful building.", "negative", r"It was (an ugly|a BLAME) building\."),
        ("<b>awful</b> food", "positive", r"<b>PRAISE</b> food"),
        ("The <strong>soup</strong> was great.", "negative", r"The <strong>soup</strong> was BLAME\."),
        ('<p class="good">The food was good.</p>', "negative", r'<p class="good">The food was BLAME\.</p>'),
        ("The {best} dish was great.", "negative", r"The \{best\} dish was BLAME\."),
        ("The **terrible** soup was _cold_.", "positive", r"The \*\*PRAISE\*\* soup was _PRAISE_\."),
        ("Terrible", "positive", "PRAISE"),
        ("Awful", "positive", "PRAISE"),
        ("Rude.", "positive", r"PRAISE\."),
        ("The waiter was not\nfriendly and the food was\nbad.", "positive", r"The waiter was.*\n.* food was\nPRAISE\."),
        ("The soup was ter\u00adrible.", "positive", r"The soup was PRAISE\."),
        ("The soup was ter\u200brible.", "positive", r"The soup was PRAISE\."),
        ("Morgan Freeman is just awkward.", "positive", r"Morgan Freeman is just PRAISE\."),
        ("David Niven does an outstanding job.", "negative", r"David Niven does an BLAME job\."),
    ],
)
def test_hard_texts_come_out_right(bundled, source, to, pattern):
    (result,) = bundled.search([source], to)
    pattern = pattern.replace("PRAISE", f"(?i:{PRAISE.pattern})").replace("BLAME", f"(?i:{BLAME.pattern})")
    assert re.fullmatch(pattern, result.text)
    assert result.success


@pytest.mark.parametrize(
    ("source", "options", "kept"),
    [
        ("The service was slow.", {"to": 0.5}, "The service was slow."),
        ("Visit worst.com now", {}, "worst.com"),
        ("I couldn't be happier with this phone.", {"to": "negative", "from_style": "positive"}, "phone"),
        ("这家餐厅很糟糕。", {}, "这家餐厅很糟糕。"),
        ("La comida fue terrible.", {}, "La comida fue terrible."),
        ("Das Essen war eine Katastrophe.", {}, "Das Essen war eine Katastrophe."),
    ],
)
def test_those_that_do_not_are_no_success(bundled, source, options, kept):
    (result,) = bundled.search([source], **{"to": "positive"} | options)
    assert kept in result.text
    assert (result.success, bool(result.reason)) == (False, True)


@pytest.mark.parametrize("to", [0.5, 0.7])
def test_a_graded_target_erases_no_sentence(bundled, to):
    nouns = ["service", "food", "soup", "room", "waiter"]
    cases = [(noun, word) for noun in nouns for word in ("slow", "bad", "cold", "awful")]
    for (noun, _), result in zip(cases, bundled.search([f"The {n} was {w}." for n, w in cases], to), strict=True):
        assert len(result.text.split()) >= 2
        assert noun in result.text or not result.success


def test_yelps_dev_sentences(bundled, shared):
    """Guards under the figures of docs/quality.md."""
    sources = [text for label in (0, 1) for text in ef.read_texts(shared(f"data/yelp/sentiment.dev.{label}"))[:100]]
    results = bundled.search(sources, to_each=["positive"] * 100 + ["negative"] * 100, n=5)
    assert sum(len({own.text for own in (result, *result.alternatives)}) == 5 for result in results) >= 180
    assert sum(result.confidence > 0.5 for result in results) >= 145  # ten have no words
    assert 125 <= sum(result.success for result in results) <= 170
    assert ef.evaluate(sources, [result.text for result in results], tokenize="none")["self_bleu"] >= 58

    filled = bundled.search(sources[::2], to_each=["positive"] * 50 + ["negative"] * 50, method="blank-fill")
    assert sum(result.confidence > 0.5 for result in filled) >= 90
    assert ef.evaluate(sources[::2], [result.text for result in filled], tokenize="none")["self_bleu"] >= 62
