"""Words as a person would type them, which is what a pretrained model has read; and its answer as a draft."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from emb2emb_fast.text.drafts import Draft
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.passages import ITEM
from emb2emb_fast.text.protection import is_not_prose
from emb2emb_fast.text.rules import TextRules
from emb2emb_fast.text.words import Word, leans_left, split_words

_LONGEST_WORD = 40
_STAND_IN = "X"  # for a link, a placeholder or an endless word, which is copied and says nothing
_RESPELLED = dict.fromkeys(["``", "''", *"“”„«»"], '"') | {"‘": "'", "_num_": "2"}  # tokenized corpora have "_num_"
_SPLIT_NEGATION = re.compile(r"n 't\b", re.IGNORECASE)  # Moses tokenizes "don't" as "don 't"
_LEANS_RIGHT = ("(", "$", "£", "``")


class Typed(NamedTuple):
    text: str
    places: list[int]  # for each of its words, the number among those that it was made of; marks are left out
    spans: list[tuple[int, int]]  # of each, in `text`

    @property
    def spellings(self) -> list[str]:
        return [self.text[start:stop] for start, stop in self.spans]


def typed(text: str, words: Sequence[Word], rules: TextRules, known: Frequencies) -> Typed:
    """Tokenized, lower-cased and shouted text and titles all come out alike."""
    pieces: list[str] = []
    places: list[int] = []
    spans: list[tuple[int, int]] = []
    length, has_opened = 0, False
    is_title = rules.capitals_mark_names and len(words) > 2 and text.istitle()
    capitalized = frozenset(rules.capitalized if text.islower() or text.isupper() or is_title else ())
    for at, word in enumerate(words):
        if not word.form:
            continue
        spelling = _spelling(text[word.start : word.end], word.form, capitalized, known)
        if is_title and word.form in known and word.form not in capitalized:
            spelling = spelling.lower()
        if not has_opened and spelling[0].isalnum():
            spelling, has_opened = spelling[0].upper() + spelling[1:] if spelling.islower() else spelling, True
        gap = " " if places and _is_spaced(text, words, places[-1], at) else ""
        pieces += gap, spelling
        places.append(at)
        spans.append((length + len(gap), length + len(gap) + len(spelling)))
        length = spans[-1][1]
    return Typed("".join(pieces), places, spans)


def drafted(shown: Typed, answer: str, rules: TextRules) -> Draft:
    """The answer to a typed text, as a draft of the words that this was made of."""
    spellings = shown.spellings
    for host, apostrophe, ending in zip(spellings, spellings[1:], spellings[2:], strict=False):
        if (apostrophe, ending) == ("'", "t"):  # it must come apart as it did before
            answer = re.sub(rf"\b({re.escape(host)})'t\b", r"\1 't", answer, flags=re.IGNORECASE)

    draft: list[int | str] = []
    has_opened = False
    for word in split_words(answer):
        spelling = answer[word.start : word.end]
        has_own_capital = has_opened and word.form not in rules.capitalized and spelling != spelling.lower()
        draft += rules.compounds.get(word.form, [spelling if has_own_capital else word.form])
        has_opened = has_opened or word.form[0].isalnum()
    old, new = [spelling.lower() for spelling in spellings], [str(word).lower() for word in draft]
    for start, at, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        draft[at : at + size] = shown.places[start : start + size]
    # A second copy of a number, an emoji or a stand-in is a miscount.
    unique = {form for form in old if is_not_prose(form) or form == _STAND_IN.lower()}
    return [word for word in draft if isinstance(word, int) or word.lower() not in unique]


def _spelling(spelling: str, form: str, capitalized: frozenset[str], known: Frequencies) -> str:
    if form == ITEM or len(form) > _LONGEST_WORD:
        return _STAND_IN
    if form in _RESPELLED:
        return _RESPELLED[form]
    if spelling.isupper() and form in known and len(form) > 1:
        spelling = form
    return form.capitalize() if form in capitalized else spelling.replace("’", "'")


def _is_spaced(text: str, words: Sequence[Word], left: int, right: int) -> bool:
    before, form = words[left].form, words[right].form
    if words[left].end == words[right].start:
        return False
    if before[-1] == form[0] == ".":  # they would become one word
        return True
    is_split_negation = form == "'" and _SPLIT_NEGATION.match(text, words[left].end - 1)
    if leans_left(form) or is_split_negation or form in ("%", "''") or before in _LEANS_RIGHT:
        return False
    between = text[words[left].end : words[right].start]
    return any(map(str.isspace, between)) or (before[-1].isalnum() and form[0].isalnum())
