"""Which words are not ours to edit, and between which words nothing may be written."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import regex

from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.rules import TextRules
from emb2emb_fast.text.words import Word, has_letters, is_clitic, leans_left

# A number, a handle, a name in code, an emoji, an item of markup, or a symbol that goes with a number.
_NOT_PROSE = regex.compile(r"^[\p{N}@#]|_|[\p{So}\p{Sc}%]")


def protected_words(text: str, words: Sequence[Word], rules: TextRules, known: Frequencies) -> list[bool]:
    """For each word of one sentence, whether it must survive."""
    names = set(_names(text, words, rules, known))
    protected: list[bool] = []
    for at, word in enumerate(words):
        is_ending = at > 0 and protected[-1] and bool(words[at - 1].form) and is_clitic(word.form)
        protected.append(not word.form or at in names or is_ending or is_not_prose(word.form))
    return protected


def is_prose(form: str) -> bool:
    return has_letters(form) and not is_not_prose(form)


def sealed_gaps(words: Sequence[Word], protected: Sequence[bool]) -> list[bool]:
    """For the gap before each word and after the last: whether it lies within what is protected, as in "$5".

    The gaps outside a sentence's outer marks are sealed too, so that nothing goes before a bullet or a <p>.
    """
    inner = [left and right for left, right in pairwise(protected)]
    return [not words[0].form, *inner, not words[-1].form]


def occurrences(phrase: Sequence[str], forms: Sequence[str]) -> list[range]:
    """Where a phrase's words stand among `forms`. Marks between them do not hide it."""
    places = [at for at, form in enumerate(forms) if form]
    seen, size = [forms[at] for at in places], len(phrase)
    firsts = [at for at, form in enumerate(seen) if form == phrase[0] and seen[at : at + size] == list(phrase)]
    return [range(places[at], places[at + size - 1] + 1) for at in firsts]


@lru_cache(maxsize=1 << 15)
def is_not_prose(form: str) -> bool:
    return bool(_NOT_PROSE.search(form))


def _names(text: str, words: Sequence[Word], rules: TextRules, known: Frequencies) -> Iterator[int]:
    """Names are known by their capitals, which a title, a shout and a sentence's first word also have."""
    spellings = {
        at: text[word.start : word.end]
        for at, word in enumerate(words)
        if word.form[:1].isalpha() and not leans_left(word.form)
    }
    if all(map(str.islower, spellings.values())):
        return
    is_title = len(spellings) > 2 and all(spelling[0].isupper() for spelling in spellings.values())
    is_shout = all(map(str.isupper, spellings.values()))
    opener = next(iter(spellings))
    for at, spelling in spellings.items():
        form = words[at].form
        if spelling == spelling.lower() or len(spelling) == 1:
            continue
        if form in rules.never_names and not _has_capital_beside(spellings, at, opener):
            continue
        if spelling.isupper():
            is_name = form not in known and not is_shout
        elif spelling != spelling.capitalize():
            is_name = True  # "McDonald", "iPhone"
        elif is_title or not rules.capitals_mark_names:
            is_name = form not in known
        else:
            is_name = at != opener or _opens_with_name(text, words[at : at + 2], rules, known)
        if is_name:
            yield at


def _has_capital_beside(spellings: Mapping[int, str], at: int, opener: int) -> bool:
    """As in "Best Buy", but not in "The Best pizza"."""
    beside = [spellings.get(other, "") for other in (at - 1, at + 1) if other != opener]
    return any(spelling.istitle() and len(spelling) > 1 for spelling in beside)


def _opens_with_name(text: str, words: Sequence[Word], rules: TextRules, known: Frequencies) -> bool:
    """Of a sentence's first two words: "Morgan Freeman" and "Maria was", but not "Great Italian" or "Service was"."""
    first = words[0].form
    if first in rules.capitalized or first not in known:
        return True
    if len(words) == 1 or known.is_common(first):
        return False
    second = text[words[1].start : words[1].end]
    return (second.istitle() and len(second) > 1) or words[1].form in rules.after_subjects
