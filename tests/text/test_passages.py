"""Reading a text: what is markup, what is protected, and where sentences end."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import emb2emb_fast as ef
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.invisible import visible_text
from emb2emb_fast.text.passages import ITEM, NO_WORDS, UNKNOWN_LANGUAGE, UNKNOWN_SCRIPT, Reader
from emb2emb_fast.text.rules import guess_language, rules_for

COUNTS = dict.fromkeys(["the", "was", "is", "a", "and", "i", "it", "to", "for", "at", "not", "'s"], 100_000)
COUNTS |= dict.fromkeys(["bad", "soup", "food", "great", "service", "terrible", "see", "paid", "can", "cold"], 1000)
COUNTS |= dict.fromkeys(["maria", "morgan", "bell", "quickly", "jumps", "vexing", "zebra", "why"], 20)
KNOWN = Frequencies(COUNTS)


def reader(most=80, language="en", counts=COUNTS, **settings):
    return Reader(rules_for(language, counts, most), Frequencies(counts), **settings)


def protected(text, **settings):
    return [
        passage.text[word.start : word.end]
        for passage in reader(**settings).passages(text)
        for word, flag in zip(passage.words, passage.protected, strict=True)
        if flag
    ]


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("<b>bad</b> soup<br />", ["<b>", "</b>", "<br />"]),
        ("""<a title="a > bad" class='bad'>soup</a>""", ["""<a title="a > bad" class='bad'>""", "</a>"]),
        ("<!-- bad --> a <script>bad()</script> soup", ["<!-- bad -->", "<script>bad()</script>"]),
        ("the **bad** soup was _cold_, ~~not~~ *great*", ["**", "**", "_", "_", "~~", "~~", "*", "*"]),
        ("# bad\n- [x] soup\n> cold\n2. food", ["#", "- [x]", ">", "2."]),
        (
            "see [bad soup](http://a.example/bad_(x)) ![a](b.png)",
            ["[", "](http://a.example/bad_(x))", "![", "](b.png)"],
        ),
        ("a `bad()` soup\n```\nbad\n```", ["`bad()`", "```\nbad\n```"]),
        (
            "{bad} {{ a.bad }} ${bad} {0:>5} %s %(bad)s %1$d",
            ["{bad}", "{{ a.bad }}", "${bad}", "{0:>5}", "%s", "%(bad)s", "%1$d"],
        ),
        (
            "$BAD [BAD] :bad: &amp; bad_soup _num_ _bad",
            ["$BAD", "[BAD]", ":bad:", "&amp;", "bad_soup", "_num_", "_bad"],
        ),
        ("see bad.com, bad.org/a?b=c, Bad.co.uk and bad.pdf.", ["bad.com", "bad.org/a?b=c", "Bad.co.uk", "bad.pdf"]),
        (
            "(https://a.example/bad) a.b@bad.example @bad #bad",
            ["https://a.example/bad", "a.b@bad.example", "@bad", "#bad"],
        ),
        ("i paid $12.50 at 3pm, 20% 😡", ["$", "12.50", "3pm", "20", "%", "😡"]),
        ("it was cold.the soup < bad, a * bad > food", []),
    ],
)
def test_markup_and_numbers(text, spans):
    assert protected(text) == spans


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("I paid Taco Bell's KFC for an iPhone", ["Taco", "Bell", "'s", "KFC", "iPhone"]),
        ("Morgan Freeman is bad.", ["Morgan", "Freeman"]),
        ("Xiomara paid for it.", ["Xiomara"]),
        ("Maria was great.", ["Maria"]),
        ("Terrible Italian food.", ["Italian"]),
        ("Service was BAD.", []),
        ("Quickly see it.", []),
        ("Bad Soup At Zorp", ["Zorp"]),
        ("BAD ZORP", []),
    ],
)
def test_names(text, names):
    assert protected(text) == names


def test_german_nouns_are_no_names_and_the_language_is_guessed():
    counts = dict.fromkeys(["das", "essen", "war", "eine", "katastrophe", "bei"], 100)
    text = "Das Essen bei Zorp war eine Katastrophe"
    assert protected(text, language="de", counts=counts) == ["Zorp"]
    assert protected(text, language="en", counts=counts) == ["Essen", "Zorp", "Katastrophe"]
    assert [guess_language(own) for own in (counts, COUNTS, {"hyvää": 5}, {})] == ["de", "en", "und", "und"]


def test_kept_phrases_are_found_in_any_case_and_through_marks():
    keep = reader().phrases(["Cold  soup", "cannot"], "keep")
    assert protected("cold <i>SOUP</i>, cold food, i cannot", keep=keep) == [
        "cold",
        "<i>",
        "SOUP",
        "</i>",
        "can",
        "not",
    ]
    with pytest.raises(ef.InputError, match="item 1 of ban holds no word"):
        reader().phrases(["a", " "], "ban")


def test_models_see_no_mark_and_nothing_of_an_item():
    text = "<p>See **bad.com**</p>"
    assert reader().forms(text) == ["see", ITEM]
    assert reader().prose(text) == "See bad.com"
    assert protected(text, protect=False) == []


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("Dr. Lee paid $4.50. It was bad.\nBye", ["Dr. Lee paid $4.50.", "It was bad.", "Bye"]),
        ("The soup was not\r\ngreat and the food was\nbad.", ["The soup was not\r\ngreat and the food was\nbad."]),
        ("the soup was bad " * 4 + "and\nI paid.", ["the soup was bad " * 4 + "and\nI paid."]),
        ("Bad soup\nGreat food\n\nbad food", ["Bad soup", "Great food", "bad food"]),
        ("It was <i>bad.</i> <b>Great</b> food.", ["It was <i>bad.</i>", "<b>Great</b> food."]),
        ("| soup | bad food |\na | b", ["|", "soup", "|", "bad food", "|", "a | b"]),
        ("bad soup<br>great food", ["bad soup", "<br>", "great food"]),
        ("- bad soup\n- **great** food", ["- bad soup", "- **great** food"]),
    ],
)
def test_sentences(text, sentences):
    assert [passage.text for passage in reader().passages(text)] == sentences


def test_a_long_sentence_is_cut_at_a_pause_and_never_inside_a_contraction():
    text = "It was a long wait for us all, and then the soup came cold too."
    assert [passage.text for passage in reader(12).passages(text)] == text.replace(", ", ",|").split("|")
    assert [passage.text for passage in reader(3).passages("so we can't go")] == ["so we", "can't go"]


@pytest.mark.parametrize(
    ("text", "obstacle"),
    [
        ("这家餐厅很糟糕。", UNKNOWN_SCRIPT),
        ("Еда была bad.", UNKNOWN_SCRIPT),
        ("La comida fue terrible.", UNKNOWN_LANGUAGE),
        ("was ist denn hier passiert und warum", UNKNOWN_LANGUAGE),
        ("The zorp was blorpy.", None),
        ("Terrible gnocchi", None),
        ("12 ... 😡 {bad} _num_ 3pm", NO_WORDS),
    ],
)
def test_what_cannot_be_edited(text, obstacle):
    assert {passage.obstacle for passage in reader().passages(text)} == {obstacle}


def test_a_small_corpus_cannot_tell_a_foreign_language():
    counts = dict.fromkeys(COUNTS, 1)
    assert reader(counts=counts).passages("La comida fue terrible.")[0].obstacle is None


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("ter\u00adrible zo\u00adrp", "terrible zorp"),
        ("\ufeffter\u200b\u200drible", "terrible"),
        ("bad\u200bsoup", "bad soup"),
        ("terri-\n  ble, well-\nknown", "terrible, well-\nknown"),
        ("👩\u200d🍳 می\u200cروم", "👩\u200d🍳 می\u200cروم"),
    ],
)
def test_nothing_invisible_hides_a_word(source, text):
    visible = visible_text(source, KNOWN)
    assert visible.text == text
    assert all(letter in (source[at], " ") for letter, at in zip(text, visible.offsets, strict=False))


PIECES = ["<b>", "</b>", "<br>", "**", "_", "{a}", "[", "](x)", "a.com", "bad", "Bob", "n't", ".", " ", "\n", "- ", "İ"]


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.integers(1, 20))
def test_passages_hold_every_character_but_spaces_once(text, most):
    passages = reader(most).passages(text)
    spellings = [text[own.start + word.start : own.start + word.end] for own in passages for word in own.words]
    assert "".join("".join(spellings).split()) == "".join(text.split())
    for passage in passages:
        assert text[passage.start :].startswith(passage.text)
        assert 1 <= len(passage.words) == len(passage.protected) == len(passage.sealed) - 1 <= most
