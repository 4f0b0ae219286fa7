"""Where sentences begin, and where to cut a long one."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

import regex

from emb2emb_fast.text.words import Word, is_clitic, split_words

PAUSES = frozenset({",", ";", ":", "-", "--", "–", "—", "...", "…", ")", ".", "!", "?"})

_WINDOW = 4000  # characters; sentencex takes quadratic time over quotation marks
# A line goes on if it ends inside a sentence: before a small letter, after a comma, or at a page's usual width.
_SOFT_BREAK = regex.compile(
    r"""
    (?=[\r\n])(?<=[^\s.!?:…][ ]{0,2})
    (?: \r?\n(?=[ \t]{0,8}\p{Ll})
      | (?<=,[ ]{0,2}|[^\n]{60})\r?\n(?=[ \t]{0,8}(?:[\p{L}$]|\d++(?![.)][ ])))
    )
    """,
    regex.VERBOSE,
)


def unwrapped(text: str) -> str:
    """The text at the same length, with spaces for the line breaks that only wrap a sentence."""
    return _SOFT_BREAK.sub(lambda match: " " * len(match[0]), text) if "\n" in text else text


def sentence_starts(text: str, language: str = "en") -> list[int]:
    """Where each sentence begins. A line break also ends one."""
    starts, position = [], 0
    for line in text.splitlines(keepends=True):
        starts += [position + start for start in _line_starts(line, language)]
        position += len(line)
    return starts


def _line_starts(line: str, language: str) -> list[int]:
    """A long line is split one window at a time. Each opens with the last sentence of the one before."""
    starts = _window_starts(line[:_WINDOW], language)
    window = 0
    while window + _WINDOW < len(line):
        window = starts[-1] if starts and starts[-1] > window else window + _WINDOW // 2
        starts += [window + start for start in _window_starts(line[window : window + _WINDOW], language)[1:]]
    return starts


def _window_starts(text: str, language: str) -> list[int]:
    import sentencex  # only here, so that the kernels and FGIM work where it is not installed

    starts, found = [], 0
    for sentence in filter(None, map(str.strip, sentencex.segment(language, text))):
        found = max(text.find(sentence, found), found)
        starts.append(found)
        found += len(sentence)
    return starts


def cut_at_pauses(words: Sequence[Word], most: int) -> list[int]:
    """The bounds of a sentence's parts of at most `most` words, from 0 to its length."""
    bounds = [0]
    while (left := len(words) - bounds[-1]) > most:
        # Aim for parts of equal size, and prefer a pause that leaves neither side tiny.
        first = bounds[-1]
        parts = -(-left // most)
        ideal = first + left / parts
        places = range(first + 1, first + most + 1)
        whole = [at for at in places if not _holds_together(words[at - 1], words[at])]
        pauses = [at for at in whole if words[at - 1].form in PAUSES and first + 3 < at < len(words) - 3]
        bounds.append(min((abs(at - ideal), at) for at in pauses or whole or places)[1])
    return [*bounds, len(words)]


def short_sentences(text: str, most: int, language: str = "en") -> list[list[Word]]:
    """For training: the words of the text's sentences, each cut into parts of at most `most`."""
    words = split_words(text)
    offsets = [word.start for word in words]
    cuts = sorted({0, len(words), *(bisect_left(offsets, start) for start in sentence_starts(text, language))})
    sentences = (words[first:last] for first, last in pairwise(cuts))
    return [own[a:b] for own in sentences for a, b in pairwise(cut_at_pauses(own, most))]


def _holds_together(left: Word, right: Word) -> bool:
    """A clitic stays with its host, and a mark with the word that it touches."""
    return is_clitic(right.form) or (left.end == right.start and not (left.form and right.form))
