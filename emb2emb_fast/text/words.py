"""Split text into the lower-cased words that models read, remembering where each one stood.

Typed text ("Didn't!") and tokenized text ("did n't !") give the same words. Stored models depend
on this split, and name it as `word_splitter` 1; another split must take another number.
"""

from functools import lru_cache
from typing import NamedTuple

import regex

CLITIC = r"(?:n['’]t|['’](?:s|m|d|ll|re|ve))\b"
_WORD = regex.compile(
    rf"""
      (?:https?://|www\.)\S*[\w/]                   # a URL, less the punctuation after it
    | [\w.+-]{{1,64}}@\w[\w-]*(?:\.\w+)+            # an e-mail address
    | [@\#]\w+                                      # a handle or hashtag
    | \d+(?:[.,:]\d+)+\w*                           # 4.50, 1,000, 6:30pm
    | {CLITIC}
    | (?:(?!{CLITIC})\w)+(?:(?!{CLITIC})[-/&'’]\w(?:(?!{CLITIC})\w)*)*
    | \.{{2,}} | -{{2,}} | `` | ''
    | \p{{RI}}{{2}}[\p{{GCB=Extend}}\p{{GCB=ZWJ}}\p{{GCB=SpacingMark}}]*  # a flag; \X would count all those before it
    | \X                                            # any other symbol; an emoji stays whole
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
_CLITIC = regex.compile(CLITIC)
_CLOSING = regex.compile(r"[.,;:!?)…]+")
_PLAIN = regex.compile(r"[\p{L}\p{M}'/-]*[\p{L}\p{M}]|,")


class Word(NamedTuple):
    """A word's form for the model, and its span in the text that it came from."""

    form: str
    start: int
    end: int


@lru_cache(maxsize=1 << 15)
def _split_chunk(chunk: str) -> tuple[Word, ...]:
    """No word holds a space, and what stands between spaces repeats, so it is split once."""
    return tuple(Word(match[0].lower().replace("’", "'"), *match.span()) for match in _WORD.finditer(chunk))


def split_words(text: str, offset: int = 0) -> list[Word]:
    """`offset` is added to every span."""
    words, position = [], 0
    for chunk in text.split():
        position = text.index(chunk, position)
        shift = position + offset
        words += [Word(form, shift + start, shift + end) for form, start, end in _split_chunk(chunk)]
        position += len(chunk)
    return words


def word_forms(text: str) -> list[str]:
    return [word.form for chunk in text.split() for word in _split_chunk(chunk)]


@lru_cache(maxsize=1 << 15)
def is_plain(form: str) -> bool:
    """Whether it is a word of letters, or a comma."""
    return bool(_PLAIN.fullmatch(form))


@lru_cache(maxsize=1 << 15)
def has_letters(form: str) -> bool:
    return any(map(str.isalpha, form))


@lru_cache(maxsize=1 << 15)
def is_clitic(form: str) -> bool:
    return bool(_CLITIC.fullmatch(form))


@lru_cache(maxsize=1 << 15)
def is_closing(form: str) -> bool:
    """Whether it is punctuation that ends something."""
    return bool(_CLOSING.fullmatch(form))


@lru_cache(maxsize=1 << 15)
def leans_left(form: str) -> bool:
    """Whether typed text puts no space before it."""
    return is_clitic(form) or is_closing(form)
