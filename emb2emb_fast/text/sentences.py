"""Cutting a text into passages short enough for one vector. Nothing is left out of the cut."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from emb2emb_fast.text.words import Word, split_words

_PAUSES = frozenset({",", ";", ":", "-", "--", "–", "—", "...", "…", ")", ".", "!", "?"})
_WINDOW = 4000  # characters; sentencex takes quadratic time over quotation marks


class Passage(NamedTuple):
    """A sentence, or a part of a long one. Its words' spans are in the whole text."""

    words: list[Word]
    sentence: int
    opens_sentence: bool


def sentence_starts(text: str) -> list[int]:
    """Where each sentence begins. A line break also ends one."""
    starts, position = [], 0
    for line in text.splitlines(keepends=True):
        starts += [position + start for start in _line_starts(line)]
        position += len(line)
    return starts


def _line_starts(line: str) -> list[int]:
    """A long line is split one window at a time. Each opens with the last sentence of the one before."""
    starts = _window_starts(line[:_WINDOW])
    window = 0
    while window + _WINDOW < len(line):
        window = starts[-1] if starts and starts[-1] > window else window + _WINDOW // 2
        starts += [window + start for start in _window_starts(line[window : window + _WINDOW])[1:]]
    return starts


def _window_starts(text: str) -> list[int]:
    import sentencex  # only here, so that the kernels and FGIM work where it is not installed

    starts, found = [], 0
    for sentence in filter(None, map(str.strip, sentencex.segment("en", text))):
        starts.append(found := max(text.find(sentence, found), found))
        found += len(sentence)
    return starts


def split_passages(text: str, most: int) -> list[Passage]:
    """The text's sentences, each cut at its pauses into parts of at most `most` words."""
    words = split_words(text)
    offsets = [word.start for word in words]
    cuts = sorted({0, len(words), *(bisect_left(offsets, start) for start in sentence_starts(text))})
    return [
        Passage(part, sentence, number == 0)
        for sentence, (first, last) in enumerate(pairwise(cuts))
        for number, part in enumerate(_shorten(words[first:last], most))
    ]


def _shorten(words: Sequence[Word], most: int) -> Iterator[list[Word]]:
    first = 0
    while (left := len(words) - first) > most:
        # Aim for parts of equal size, and prefer a pause that leaves neither side tiny.
        ideal, cuts = first + left / -(-left // most), range(first + 1, first + most + 1)
        pauses = [at for at in cuts if words[at - 1].form in _PAUSES and first + 3 < at < len(words) - 3]
        cut = min((abs(at - ideal), at) for at in pauses or cuts)[1]
        yield list(words[first:cut])
        first = cut
    yield list(words[first:])
