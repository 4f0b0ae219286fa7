"""Writing a draft back: case, spacing, contractions and what is protected."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emb2emb_fast.text.drafts import aligned
from emb2emb_fast.text.edits import apply_edits
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.passages import Passage, Reader
from emb2emb_fast.text.rules import TextRules, rules_for
from emb2emb_fast.text.spelling import spell
from emb2emb_fast.text.words import word_forms

WORDS = ["wo", "food", "will", "worst", "pizza", "in", "town", "terrible", "awful", "never", "not", "bad", "it", "the"]
KNOWN = Frequencies(dict.fromkeys(WORDS, 9))
RULES = rules_for("en", KNOWN.counts, 80)


def respelled(source, words, rules=RULES):
    (passage,) = Reader(rules, KNOWN).passages(source)
    return apply_edits(source, spell(passage, aligned(passage, words), rules, KNOWN))


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("The food  was cold!", "The food  was great!"),
        ("I did like it.", "I didn't like it."),
        ("i did like it .", "i did n't like it ."),
        ("I didn't like it.", "I really like it."),
        ("It’s good, and we do like it", "It’s bad, and we don’t like it"),
        ("Terrible service at Joe's.", "Great service at Joe's."),
        ("Food was cold.", "The food was hot."),
        ("Not good, sadly.", "Good."),
        ("Never again.", "I love it."),
        ("Will go back", "Sadly, I won't go back"),
        ("It was TERRIBLE, Bob.", "It was GREAT, Bob."),
        ("WORST PIZZA EVER", "BEST PIZZA EVER"),
        ("Worst Pizza In Town", "Best Pizza In Town"),
        ('It was "bad" (cold too)', 'It was "good" (hot too)'),
        ("Bad for $5 👎", "Good for just $5 👎"),
        ("It was bad👎", "It was good👎"),
        ("😡 Awful place", "😡 Lovely place"),
    ],
)
def test_new_words_follow_the_authors_habits(source, wanted):
    assert respelled(source, word_forms(wanted)) == wanted


@pytest.mark.parametrize(
    ("source", "words", "wanted"),
    [
        ("I can't go.", "i ca really go .", "I can really go."),
        ("Won’t go.", "wo go .", "Will go."),
        ("I will go.", "i will n't go .", "I won't go."),
        ("I go.", "i wo go .", "I will go."),
        ("I didn't go.", "i n't go .", "I not go."),
        ("We ain't sad.", "we ai sad .", "We ain't sad."),
        ("I cannot go.", "i can go .", "I can go."),
        ("bad food in ca", "good food in ca", "good food in ca"),
        ("<b>Awful</b> food", "great food", "<b>Great</b> food"),
        ("The **bad** food", "the food", "The **bad** food"),
        ("- bad food", "such good food", "- such good food"),
        ("It was bad, Bob.", "it was good .", "It was good Bob."),
        ("We told Bob at 3pm.", "we told him .", "We told Bob him 3pm."),
        ("It cost $5.", "it cost $ just 5 .", "It cost $5."),
        ("It was not at all\ngood.", "it was good .", "It was\ngood."),
        ("It was\nbad.", "it was very good .", "It was\nvery good."),
        ("It was\ngood.", "it was not good .", "It was\nnot good."),
    ],
)
def test_contractions_stay_whole_and_what_is_protected_comes_back(source, words, wanted):
    assert respelled(source, words.split()) == wanted


def test_a_language_with_capitalized_nouns():
    rules = TextRules(capitals_mark_names=False, capitalized=("freude",))
    assert respelled("It war Pizza.", ["it", "war", "eine", "freude", "."], rules) == "It war eine Freude."


def test_edits_cover_only_what_changed():
    passage = Passage.unprotected("bad food and bad wine")
    assert spell(passage, ["good", 1, 2, 3, "red", 4], RULES, KNOWN) == ((0, 3, "good"), (17, 17, "red "))


@given(st.text().map(str.strip).filter(bool))
def test_the_same_words_give_no_edit(text):
    passage = Passage.unprotected(text)
    assert spell(passage, range(len(passage.words)), RULES, KNOWN) == ()


def test_tokenized_text_with_a_stray_clitic_is_left_as_it_is():
    for text in "i can n't go", "n't so , n't", "ca n't":
        passage = Passage.unprotected(text)
        assert spell(passage, range(len(passage.words)), RULES, KNOWN) == ()


@given(
    st.lists(st.sampled_from(["<b>", "</b>", "{a}", "Bob", "7", "$", "bad", "ca", "n't", ",", " ", " "]), min_size=1),
    st.data(),
)
def test_no_draft_harms_what_is_protected(pieces, data):
    for passage in Reader(RULES, KNOWN).passages("".join(pieces)):
        options = [st.sampled_from([[], [at], ["good"], ["n't", at]]) for at in range(len(passage.words))]
        draft = [item for option in options for item in data.draw(option)]
        assert passage.allows(spell(passage, draft, RULES, KNOWN))
