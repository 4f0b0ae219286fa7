import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import emb2emb_fast as ef
from emb2emb_fast.text.words import word_forms

METHODS = ["auto", "offset", "mean-offset", "fgim", "offset+fgim"]
PRAISE = re.compile(
    r"great|good|delicious|amazing|excellent|friendly|awesome|wonderful|nice|fantastic|best|perfect|fresh", re.I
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
    review = "  The patio is lovely.  The soup was terrible!\n\nOur waiter was rude. "
    (result,) = bundled.search([review], "positive")
    assert [sentence.source for sentence in result.sentences] == [
        "The patio is lovely.",
        "The soup was terrible!",
        "Our waiter was rude.",
    ]
    assert [sentence.text == sentence.source for sentence in result.sentences] == [True, False, False]
    assert result.text == "  {}  {}\n\n{} ".format(*(sentence.text for sentence in result.sentences))
    assert result.confidence == min(sentence.confidence for sentence in result.sentences[1:]) > 0.9


@pytest.mark.parametrize("method", METHODS)
def test_a_sentence_with_the_style_comes_back_unchanged(bundled, method):
    assert bundled.rewrite(["Great  food!", "", " \t"], "positive", method) == ["Great  food!", "", " \t"]


def test_a_very_long_sentence_is_not_cut_off(bundled):
    (text,) = bundled.rewrite([", ".join(f"dish {number} was terrible" for number in range(150))], "positive")
    assert re.findall(r"\d+", text) == [str(number) for number in range(150)]
    assert "terrible" not in text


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
    assert bundled.rewrite(texts * 200, "positive") == [bundled.rewrite([text], "positive")[0] for text in texts] * 200


def test_streaming_reads_only_a_batch_ahead(bundled):
    texts = iter(["Great food!"] * 5000)
    assert next(bundled.stream(texts, "positive")).text == "Great food!"
    assert len(list(texts)) > 4000


def test_loading_and_rewriting_leave_the_random_state_alone():
    before = torch.get_rng_state()
    ef.Rewriter.load().rewrite(["Bad coffee."], "positive")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], "happy"), "unknown style 'happy'; choose from negative, positive"),
        ((["a"],), "name the style"),
        (("a", "positive"), "list of strings"),
        (([None], "positive"), "item 0 is a NoneType"),
        ((["a" * 100_001], "positive"), "limit is 100,000"),
        ((["caf\udce9"], "positive"), "not valid Unicode"),
        ((["a"], "positive", "best"), "unknown method"),
        ((["a"], "positive", "auto", float("nan")), "strength"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_errors(bundled, arguments, message):
    with pytest.raises(ef.InputError, match=message):
        bundled.rewrite(*arguments)
