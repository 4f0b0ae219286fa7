"""Each step of a rewrite, with a stub for the editor and for the checker."""

from itertools import count

import pytest
from stubs import Swap, WordList

import emb2emb_fast as ef
from emb2emb_fast.rewriting.steps.assemble import assemble
from emb2emb_fast.rewriting.steps.check import Version, check
from emb2emb_fast.rewriting.steps.propose import propose
from emb2emb_fast.rewriting.steps.select import MISREAD, Need, choose, select
from emb2emb_fast.rewriting.steps.split import BATCH, split, split_in_batches
from emb2emb_fast.rewriting.targets import SourceStyles
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.passages import UNKNOWN_SCRIPT, Reader
from emb2emb_fast.text.rules import TextRules

READER = Reader(TextRules(), Frequencies(dict.fromkeys(["the", "quick", "brown", "fox", "jumps", "bad", "good"], 1)))
TARGET = ef.Target(0, 1)
MEETS, NEUTRAL, OPPOSES = ef.Stance


class Fixed:
    def __init__(self, *candidates):
        self.candidates = [ef.Candidate(tuple(edits)) for edits in candidates]

    def propose(self, passages, targets, options):
        return [self.candidates for _ in passages]


def proposals(text, editor, ban=(), strength=1):
    return propose(READER.passages(text), (TARGET,), editor, ef.Options(strength), READER, ban)


def test_batches_count_passages_and_blank_texts():
    tasks = [("Bad. " * (BATCH - 2), ()), ("", ()), ("Bad.", None), ("Bad.", ())]
    batches = [[len(document.passages) for document in batch] for batch in split_in_batches(tasks, READER)]
    assert batches == [[BATCH - 2, 0, 0], [1]]


@pytest.mark.parametrize(
    ("stances", "known_to_meet", "chosen"),
    [
        ([OPPOSES, NEUTRAL, MEETS, OPPOSES], None, [0, 3]),
        ([NEUTRAL, MEETS], None, []),
        ([NEUTRAL, NEUTRAL], None, [1]),
        ([OPPOSES], True, []),
        ([MEETS, MEETS], False, [1]),
        ([OPPOSES, MEETS], False, [0]),
        ([], False, []),
    ],
)
def test_which_passages_are_chosen(stances, known_to_meet, chosen):
    readings = [ef.Reading(stance, 1 / (at + 1)) for at, stance in enumerate(stances)]
    assert choose(readings, known_to_meet) == chosen


def test_select_passes_over_what_cannot_be_edited_and_notes_a_misreading():
    texts = [READER.passages("Good. Плохо. Bad."), READER.passages("Good.")]
    first, second = select(texts, (TARGET,), WordList(), SourceStyles(differ=True))
    assert [need.targets for need in first] == [None, None, (TARGET,)]
    assert second == [Need({}, (TARGET,), MISREAD)]
    assert [need.targets for need in select(texts, (), WordList(), SourceStyles())[0]] == [(), None, ()]


def test_propose_drops_what_breaks_a_promise():
    source = "so <b>bad</b> $5 fox"
    editor = Fixed(
        [(3, 9, "good")],  # a tag
        [(15, 15, "few ")],  # between "$" and "5"
        [(0, 2, ""), (6, 9, ""), (17, 20, "")],  # every word
        [(6, 9, "Very good")],  # a banned phrase
        [(6, 9, "good")],
        [(6, 8, "goo")],  # the same text again
        [(0, 2, "very")],
    )
    (found,) = proposals(source, editor, ban=[("very", "good"), ("fox",)])
    assert [proposal.text for proposal in found] == ["so <b>good</b> $5 fox", "very <b>bad</b> $5 fox"]


def test_propose_always_gives_one_and_ends():
    class Endless:
        def propose(self, passages, targets, options):
            return [(ef.Candidate(((0, 1, str(number)),)) for number in count())]

    for found in proposals("7 bad", Endless()), proposals("7 bad", Fixed()), proposals("7 bad", None, strength=0):
        assert list(found[0]) == [((), "7 bad")]
    with pytest.raises(ValueError, match="out of order"):
        next(proposals("so bad", Fixed([(3, 6, "a"), (0, 2, "b")]))[0])


@pytest.mark.parametrize(
    ("checker", "checked", "n", "wanted", "read"),
    [
        (WordList(), 3, 1, ["good"], 1),
        (WordList(refused=["good"]), 1, 1, ["good!"], 1),
        (WordList(refused=["good"]), 3, 1, ["fine"], 3),
        (WordList(refused=["good", "fine"]), 2, 1, ["good!"], 2),
        (WordList(refused=["good", "fine"]), 2, 3, ["good!", "nice", "fine!"], 4),
        (WordList(harmful=["good"]), 1, 1, ["bad!"], 1),
        (WordList(harmful=["good"]), 1, 4, ["bad!", "fine", "nice"], 4),
    ],
)
def test_the_checker_overrules_only_as_far_as_it_may(checker, checked, n, wanted, read):
    editor = Swap()
    (versions,) = check(READER.passages("bad"), proposals("bad", editor), (TARGET,), checker, checked, n)
    texts = [edits[0].replacement if edits else "bad" for edits, _ in versions]
    assert [text + ("" if own.verdict.accepts else "!") for text, own in zip(texts, versions, strict=True)] == wanted
    assert editor.read == read


def version(replacement, confidence, reason=None):
    return Version((ef.Edit(0, 3, replacement),), ef.Verdict(confidence, reason))


def test_assemble_places_the_edits_and_takes_the_worst_verdict():
    document = split(" B\u00adad fox. The fox.\n\nBad.", (TARGET,), READER)
    edited, left = Need({}, (TARGET,)), Need({0: ef.Reading(NEUTRAL, 0.5)}, None)
    versions = [[version("Good", 0.9), version("Odd", 0.3, "why"), version("Fine", 0.85)], [], [version("Nice", 0.8)]]
    result = assemble(document, [edited, left, edited], versions)
    assert (result.text, result.success, result.confidence) == (" Good fox. The fox.\n\nNice.", True, 0.8)
    assert result.edits == ((1, 5, "Good"), (21, 24, "Nice"))
    assert [sentence.edits for sentence in result.sentences] == [((0, 4, "Good"),), (), ((0, 3, "Nice"),)]
    assert [(other.text.split()[0], other.reason) for other in result.alternatives] == [("Fine", None), ("Odd", "why")]


@pytest.mark.parametrize(
    ("text", "needs", "confidence", "reason"),
    [
        ("A. B.", [ef.Reading(MEETS, 0.99, "doubt"), ef.Reading(MEETS, 0.9)], 0.9, None),
        ("A. B.", [ef.Reading(MEETS, 0.99, "doubt"), ef.Reading(NEUTRAL, 0.6)], 0.99, "doubt"),
        ("A. B.", [ef.Reading(MEETS, 0.99), ef.Reading(NEUTRAL, 0.2, fault="fault")], 0.99, "fault"),
        ("A. Плохо.", [ef.Reading(MEETS, 0.99), None], 0, UNKNOWN_SCRIPT),
        ("A. <hr>", [ef.Reading(MEETS, 0.99), None], 0.99, None),
    ],
)
def test_a_text_that_needed_no_edit(text, needs, confidence, reason):
    document = split(text.replace("A", "The fox").replace("B", "Quick"), (TARGET,), READER)
    result = assemble(document, [Need({0: own}, None, own.fault) if own else Need({}, None) for own in needs], [[], []])
    assert (result.success, result.confidence, result.reason) == (reason is None, confidence, reason)
