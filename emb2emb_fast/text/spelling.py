"""Writing a draft as its passage's author would have: the case and spacing of new words, and whole contractions."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from emb2emb_fast.text.drafts import Draft, changes, with_protected
from emb2emb_fast.text.edits import Edit
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.rules import TextRules
from emb2emb_fast.text.words import is_clitic, is_plain, leans_left

_OPENING = frozenset("($£€")
_LINE_BREAK = regex.compile(r"[^\S\n]*\n[^\S\n]*")


class _Written(NamedTuple):
    spelling: str
    origin: int | None  # its number among the passage's words


def spell(passage: Passage, draft: Draft, rules: TextRules, known: Frequencies) -> tuple[Edit, ...]:
    """The edits that turn the passage into the draft, but for what is protected. With no word left, there are none.

    Words that stay keep their spelling and their spacing.
    """
    author = _Author(passage, rules, known)
    written = list(author.cased(with_protected(passage, draft)))
    if not written:
        return ()
    author.mend_contractions(written)
    if passage.opens_sentence:
        author.mend_capital(written)
    return tuple(author.edits(written))


class _Author:
    """One passage's habits."""

    def __init__(self, passage: Passage, rules: TextRules, known: Frequencies) -> None:
        self._passage = passage
        self._words = passage.words
        self._rules = rules
        self._known = known
        self._spellings = [passage.text[word.start : word.end] for word in passage.words]
        self._prose = [spelling for spelling, word in zip(self._spellings, passage.words, strict=True) if word.form]

    def cased(self, draft: Draft) -> Iterator[_Written]:
        for gone, new in changes(draft, len(self._words)):
            yield from (_Written(self._case(form, gone), None) for form in new)
            if gone.stop < len(self._words):
                yield _Written(self._spellings[gone.stop], gone.stop)

    def mend_contractions(self, written: list[_Written]) -> None:
        """Where an edit has parted or joined a verb and its clitic: "ca" is "can" again, and "will n't" is "won't"."""
        if self._rules.negative_clitic is None:
            return
        clitic, negation = self._rules.negative_clitic
        stems = self._rules.clitic_hosts
        verbs = {stem: verb for verb, stem in stems.items()}
        hosts = {at - 1 for at, word in enumerate(self._words) if word.form == clitic}
        forms = ["", *(_form(word.spelling) for word in written), ""]
        for at, (spelling, origin) in enumerate(written):
            before, form, after = forms[at : at + 3]
            if origin is not None and self._passage.protected[origin]:
                continue
            if form == clitic:
                kept_host = origin is not None and (written[at - 1].origin if at else -1) == origin - 1
                if not (kept_host or before in stems or before in verbs):
                    written[at] = _Written(_cased_like(negation, spelling), None)
            elif after == clitic:
                if form in stems and origin not in hosts:
                    written[at] = _Written(_cased_like(stems[form], spelling), origin)
            elif form in verbs and (origin is None or origin in hosts):
                written[at] = _Written(_cased_like(verbs[form], spelling), origin)
            elif origin is not None and origin in hosts and form and form not in stems:  # "ai" is no word alone
                whole = self._passage.text[self._words[origin].start : self._words[origin + 1].end]
                written[at] = _Written(whole, origin)

    def mend_capital(self, written: list[_Written]) -> None:
        """Keep the sentence's capital on its first word when that word changes."""
        old = next((at for at, word in enumerate(self._words) if word.form[:1].isalnum()), None)
        new = next((at for at, word in enumerate(written) if self._form_of(word)[:1].isalnum()), None)
        if old is None or new is None or not self._spellings[old][0].isupper() or written[new].origin == old:
            return
        is_title = len(self._prose) > 2 and not any(spelling[0].islower() for spelling in self._prose)
        first = self._words[old].form
        loses_capital = first in self._known and first not in self._rules.capitalized and not is_title
        for at, (spelling, origin) in enumerate(written):
            if origin is not None and self._passage.protected[origin]:
                continue
            if at == new and spelling.islower() and is_plain(spelling):
                written[at] = _Written(spelling[0].upper() + spelling[1:], origin)
            elif origin == old and spelling.istitle() and loses_capital:
                written[at] = _Written(spelling.lower(), origin)

    def edits(self, written: Sequence[_Written]) -> Iterator[Edit]:
        """One for each stretch that differs, between two words that stand as they stood."""
        gaps = ["", *(self._gap(left, right) for left, right in pairwise(written))]
        start, pending = 0, ""
        for gap, (spelling, origin) in zip(gaps, written, strict=True):
            if origin is None or spelling != self._spellings[origin]:
                pending += gap + spelling
                continue
            yield from self._edit(start, self._words[origin].start, pending + gap)
            start, pending = self._words[origin].end, ""
        yield from self._edit(start, len(self._passage.text), pending)

    def _edit(self, start: int, stop: int, new: str) -> Iterator[Edit]:
        old = self._passage.text[start:stop]
        if new == old:
            return
        if new.count("\n") != old.count("\n"):  # wrapped text keeps its lines
            new = _LINE_BREAK.sub(" ", new)
            for line_break in _LINE_BREAK.findall(old):
                new = new.replace(" ", line_break, 1)
        while old and new and old[0] == new[0] and old[0].isspace():
            start, old, new = start + 1, old[1:], new[1:]
        while old and new and old[-1] == new[-1] and old[-1].isspace():
            stop, old, new = stop - 1, old[:-1], new[:-1]
        if new != old:
            yield Edit(start, stop, new)

    def _form_of(self, word: _Written) -> str:
        return _form(word.spelling) if word.origin is None else self._words[word.origin].form

    def _case(self, form: str, gone: range) -> str:
        """Case a new word like the words that it replaces, or like the whole passage."""
        if moved := [spelling for spelling in self._prose[1:] if spelling.lower() == form != spelling]:
            return moved[0]
        if any("’" in spelling for spelling in self._prose):
            form = form.replace("'", "’")
        cased = [spelling for spelling in self._prose if spelling.lower() != spelling.upper()]
        if _is_shout([self._spellings[at] for at in gone]) or _is_shout(cased):
            return form.upper()
        whole = [spelling for spelling in cased if not leans_left(spelling.lower())]
        is_title = len(whole) > 2 and all(spelling[0].isupper() for spelling in whole)
        uses_capitals = not all(map(str.islower, cased))
        if (is_title and not leans_left(form)) or (uses_capitals and form in self._rules.capitalized):
            return form.capitalize()
        return form

    def _space_before(self, at: int) -> str:
        return self._passage.text[self._words[at - 1].end : self._words[at].start] if at else ""

    def _gap(self, left: _Written, right: _Written) -> str:
        """The space between two written words."""
        if left.origin is not None and right.origin == left.origin + 1:
            return self._space_before(left.origin + 1)
        form = _form(right.spelling)
        own_space = self._space_before(right.origin or 0)
        if right.origin and (leans_left(form) or not (own_space or form[0].isalnum() or form in _OPENING)):
            return own_space
        if leans_left(form):
            return self._usual_space_before(form)
        if left.origin is not None and left.origin + 1 < len(self._words):
            space, following = self._space_before(left.origin + 1), self._words[left.origin + 1].form
            is_opening = not left.spelling[-1].isalnum() and (following[:1].isalnum() or not following)
            if space or is_opening:
                return space
        return own_space or " "

    def _usual_space_before(self, form: str) -> str:
        """Tokenized text has one before clitics and punctuation. The passage's own of the same kind say so first."""
        alike = sorted(
            (is_clitic(word.form) != is_clitic(form), self._space_before(at))
            for at, word in enumerate(self._words)
            if at and leans_left(word.form)
        )
        return " " if alike and alike[0][1] else ""


def _form(spelling: str) -> str:
    return spelling.lower().replace("’", "'")


def _is_shout(spellings: Sequence[str]) -> bool:
    return all(map(str.isupper, spellings)) and len("".join(spellings)) > 1


def _cased_like(form: str, spelling: str) -> str:
    if spelling.isupper():
        return form.upper()
    return form.capitalize() if spelling[0].isupper() else form
