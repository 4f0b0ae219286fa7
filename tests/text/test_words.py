from itertools import accumulate

import pytest
import regex
import sentencex
from hypothesis import given
from hypothesis import strategies as st

from emb2emb_fast.text import words
from emb2emb_fast.text.differences import differences
from emb2emb_fast.text.sentences import sentence_starts, short_sentences
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.text.words import word_forms


@pytest.mark.parametrize(
    ("typed", "tokenized"),
    [
        ("I didn't, and can’t!", "i did n't , and ca n't !"),
        ("O'Neil's top-notch (really)...", "o'neil 's top-notch ( really ) ..."),
        ("$4.50 at 6:30pm 👍🏽👍", "$ 4.50 at 6:30pm 👍🏽 👍"),
        ("See http://a.example/b?c=1, or a.b@c.example.", "see http://a.example/b?c=1 , or a.b@c.example ."),
    ],
)
def test_typed_and_tokenized_text_give_the_same_words(typed, tokenized):
    assert word_forms(typed) == word_forms(tokenized) == tokenized.split()


def test_training_cuts_a_text_into_short_sentences():
    text = "Dr. Lee paid. It was a long wait for us all, and then the soup came cold too.\nBye"
    parts = [text[words[0].start : words[-1].end] for words in short_sentences(text, 12)]
    assert parts == ["Dr. Lee paid.", "It was a long wait for us all,", "and then the soup came cold too.", "Bye"]


def test_a_long_line_is_split_in_windows_at_the_same_places(monkeypatch):
    sentences = [f"Dr. Lee paid {n}.50 for {'very ' * (2000 if n == 300 else n % 9)}cold soup. " for n in range(700)]
    segment, sizes = sentencex.segment, []
    monkeypatch.setattr(sentencex, "segment", lambda language, text: sizes.append(len(text)) or segment(language, text))
    assert sentence_starts("".join(sentences)) == [0, *accumulate(map(len, sentences[:-1]))]
    assert max(sizes) == 4000
    assert sum(sizes) < 2 * len("".join(sentences))


@given(st.text("🇩🇪🇫\u200d\ufe0f🏽😡!"))
def test_flags_split_as_graphemes_do(text):
    """They have a rule of their own, which takes linear time. Stored models need the same split."""
    plain = regex.compile(regex.sub(r".*\{RI\}.*", "", words._WORD.pattern), words._WORD.flags)
    assert plain.pattern != words._WORD.pattern
    assert words._WORD.findall(text) == plain.findall(text)


def test_long_texts_are_compared_in_windows():
    old = [f"w{n}" for n in range(1000)]
    new = [*old[:119], "x", "y", *old[121:500], *old[510:], "z"]
    changes = [found for found in differences(" ".join(old), " ".join(new)) if found[0] != "kept"]
    assert changes == [("removed", "w119 w120"), ("added", "x y"), ("removed", " ".join(old[500:510])), ("added", "z")]


def test_numbers_become_the_placeholder_only_for_a_corpus_that_uses_it():
    hidden, plain = (Tokenizer.train({"paid": 5, number: 5, "dollars": 5}, 60) for number in ("_num_", "12"))
    assert hidden.decode(hidden.encode("Paid 21 dollars")) == "paid _num_ dollars"
    assert plain.decode(plain.encode("Paid 21 dollars")) == "paid 21 dollars"
