import pytest
from hypothesis import given
from hypothesis import strategies as st

from emb2emb_fast.text.sentences import Passage
from emb2emb_fast.text.spelling import fixed_words, respell, sealed_gaps
from emb2emb_fast.text.words import split_words, word_forms


def passage(text):
    return Passage(split_words(text), 0, True)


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
    assert respell(source, passage(source), word_forms(wanted), {"food", "will"}) == wanted


@given(st.text().filter(str.split))
def test_the_same_words_give_the_same_text(text):
    assert respell(text, passage(text), word_forms(text), ()) == text.strip()


def test_what_is_fixed_and_sealed():
    text = "Sadly I paid Taco Bell's $5 for AWFUL zorp :)"
    words, known = split_words(text), set(word_forms(text)) - {"zorp"}
    fixed = fixed_words(text, passage(text), known)
    assert [word.form for word, flag in zip(words, fixed, strict=True) if not flag] == [
        "sadly",
        "i",
        "paid",
        "for",
        "awful",
    ]
    sealed = sealed_gaps(words, fixed)
    assert [word.form for word, flag in zip(words, sealed, strict=False) if flag] == ["bell", "'s", "$", "5", ")"]
