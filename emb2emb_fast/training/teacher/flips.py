"""Telling a whole flip from a teacher's other answers."""

import re
from difflib import SequenceMatcher

from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training.teacher.protocols import Answer, Judge
from emb2emb_fast.training.teacher.sentences import Batch

EMPTY = "there was no answer"
CHATTER = "it was a preamble, a remark or a refusal"
UNCHANGED = "nothing changed"
LENGTH = "the length changed too much"
OVERLAP = "too few words were kept"
NUMBERS = "a number changed"

_LEAST_OVERLAP = 0.4  # the share of both texts' words that match, in order
_LENGTH_FACTOR, _LENGTH_SLACK = 1.5, 2  # in words
_QUOTED = re.compile(r'["“]([^"“”]*)["”]')
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_CHATTER = re.compile(
    r"""
      ^(?:sure|certainly|of\ course|okay)[,!]
    | ^here(?:['’]s|\ is|\ are)\b
    | ^(?:i['’]m\ |i\ am\ )?sorry,\ (?:but|i)\b
    | \bi\ (?:cannot|can['’]t|won['’]t|am\ unable\ to)\ (?:help\ with|assist|comply|fulfil|rewrite)
    | \b(?:as\ an\ ai|language\ model|rewrit(?:e|ten)|rephrased)\b
    | ^[^:]{0,60}:(?:\s|$) | \(note\b
    """,
    re.IGNORECASE | re.VERBOSE,
)


def checked(batch: Batch, answers: list[Answer], judge: Judge) -> list[Answer]:
    """Each answer without its wrapping, and with the first objection to it if it is no whole flip."""
    found = [_formally_checked(own.text, answer) for own, answer in zip(batch.sentences, answers, strict=True)]
    texts = [answer.text for answer in found if answer.objection is None]
    faults = iter(judge(texts, [batch.target] * len(texts)))
    return [Answer(answer.text, answer.objection or next(faults)) for answer in found]


def _formally_checked(source: str, answer: Answer) -> Answer:
    text = answer.text.strip()
    if (quoted := _QUOTED.fullmatch(text)) and not _QUOTED.fullmatch(source):
        text = quoted[1].strip()
    return Answer(text, answer.objection or _fault(source, text))


def _fault(source: str, text: str) -> str | None:
    old, new = _words(source), _words(text)
    if not new:
        return EMPTY
    if len(text.splitlines()) > 1 or len(_CHATTER.findall(text)) > len(_CHATTER.findall(source)):
        return CHATTER
    if old == new:
        return UNCHANGED
    if max(len(old), len(new)) > _LENGTH_FACTOR * min(len(old), len(new)) + _LENGTH_SLACK:
        return LENGTH
    if SequenceMatcher(None, old, new, autojunk=False).ratio() < _LEAST_OVERLAP:
        return OVERLAP
    return None if sorted(_NUMBER.findall(source)) == sorted(_NUMBER.findall(text)) else NUMBERS


def _words(text: str) -> list[str]:
    return [form for form in word_forms(text) if any(map(str.isalnum, form))]
