import pytest

from emb2emb_fast.text.edits import apply_edits
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.passages import Reader
from emb2emb_fast.text.rules import rules_for
from emb2emb_fast.text.spelling import spell
from emb2emb_fast.text.typed import drafted, typed

KNOWN = Frequencies(dict.fromkeys(["the", "soup", "was", "bad", "good", "i", "do", "like", "it", "at", "see"], 1))
RULES = rules_for("en", KNOWN.counts, 40)


@pytest.mark.parametrize(
    ("source", "shown", "answer", "rewrite"),
    [
        ("i did n't like it .", "I didn't like it.", "I liked it.", "i liked it ."),
        ("the soup was good .", "The soup was good.", "The soup wasn't good.", "the soup was n't good ."),
        ("THE SOUP WAS BAD", "The soup was bad", "The soup was good", "THE SOUP WAS GOOD"),
        ("bad soup , $ _num_ !", "Bad soup, $2!", "Good soup, $2!", "good soup , $ _num_ !"),
        ("The <b>bad</b> soup", "The bad soup", "The good soup", "The <b>good</b> soup"),
        ("See bad.org, it’s bad.", "See X, it's bad.", "See X, it's good.", "See bad.org, it’s good."),
        ("i don 't like bad soup", "I don't like bad soup", "I don't like soup", "i don 't like soup"),
        ("bad soup , don 't", "Bad soup, don't", "Don't", "don 't"),
        ("The “bad” soup", 'The "bad" soup', 'The "good" soup', "The “good” soup"),
        ("Bad 😡😡 at bad.org", "Bad 😡😡 at X", "Good 😡😡😡 at X X", "Good 😡😡 at bad.org"),
        (
            "The Soup At Zorp Was Bad",
            "The soup at Zorp was bad",
            "The soup at Zorp was good",
            "The Soup At Zorp Was Good",
        ),
        ("I cannot like it . . .", "I cannot like it. . .", "I cannot stand it. . .", "I cannot stand it . . ."),
        ("`` bad '' soup", '"Bad" soup', '"Good" soup', "`` good '' soup"),
    ],
)
def test_a_text_is_shown_as_typed_and_its_answer_is_spelled_as_the_source(source, shown, answer, rewrite):
    (passage,) = Reader(RULES, KNOWN).passages(source)
    found = typed(passage.text, passage.words, RULES, KNOWN)
    assert found.text == shown
    assert spell(passage, drafted(found, shown, RULES), RULES, KNOWN) == ()
    assert apply_edits(source, spell(passage, drafted(found, answer, RULES), RULES, KNOWN)) == rewrite
