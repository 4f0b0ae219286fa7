"""Giving the user's spelling back: what must not be edited, and how new words are cased and spaced."""

from collections.abc import Container, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

import regex

from emb2emb_fast.text.sentences import Passage
from emb2emb_fast.text.words import CLITIC, Word

_PLAIN_WORD = regex.compile(r"[\p{L}\p{M}'/-]*[\p{L}\p{M}]|,")
_CLITIC = regex.compile(CLITIC)
_CLOSING = regex.compile(r"[.,;:!?)…]+")
_OPENING = frozenset("($£€")


def is_plain(form: str) -> bool:
    """Whether an edit may write or remove this: a word of letters, or a comma."""
    return bool(_PLAIN_WORD.fullmatch(form))


def fixed_words(text: str, passage: Passage, known: Container[str]) -> list[bool]:
    """Which words must survive: names, numbers, symbols, links, and whatever the model never saw."""
    spellings = [text[word.start : word.end] for word in passage.words]
    lettered = [at for at, word in enumerate(passage.words) if word.form[0].isalpha() and not _leans(word.form)]
    # In a title every word has a capital, so a capital marks no name.
    title = len(lettered) > 2 and all(spellings[at][0].isupper() for at in lettered)
    opener = lettered[0] if lettered and passage.opens_sentence else None
    fixed: list[bool] = []
    for at, (word, spelling) in enumerate(zip(passage.words, spellings, strict=True)):
        mixed_case = not (spelling.islower() or spelling.isupper()) and word.form != ","
        name = mixed_case and not (spelling == spelling.capitalize() and (title or at == opener))
        on_fixed = at > 0 and fixed[-1] and bool(_CLITIC.fullmatch(word.form))
        fixed.append(name or on_fixed or not is_plain(word.form) or word.form not in known)
    return fixed


def sealed_gaps(words: Sequence[Word], fixed: Sequence[bool]) -> list[bool]:
    """For the gap before each word and after the last: whether nothing may be put there, as inside "$5"."""
    inner = []
    for at, (left, right) in enumerate(pairwise(words)):
        touching = left.end == right.start
        if _CLOSING.fullmatch(right.form):
            inner.append(bool(_CLOSING.fullmatch(left.form)) or (touching and not left.form[-1].isalnum()))
        else:
            inner.append((touching and (fixed[at + 1] or _leans(right.form))) or (fixed[at] and fixed[at + 1]))
    return [False, *inner, bool(_CLOSING.fullmatch(words[-1].form))]


def respell(text: str, passage: Passage, forms: Sequence[str], common: Container[str]) -> str:
    """Write `forms` in place of the passage, as its author would have.

    Words that the passage had keep their spelling and spacing. A `common` word is taken to be no name.
    """
    words = passage.words
    spellings = [text[word.start : word.end] for word in words]
    written: list[tuple[str, int | None]] = []  # each word's spelling, and its place in the passage
    matcher = SequenceMatcher(None, [word.form for word in words], [form.lower() for form in forms], autojunk=False)
    for tag, a, b, c, d in matcher.get_opcodes():
        if tag == "equal":
            written += [(spellings[at], at) for at in range(a, b)]
        else:
            written += [(_spell(form, spellings[a:b], spellings), None) for form in forms[c:d]]
    if passage.opens_sentence:
        _mend_capital(written, spellings, common)

    parts = [written[0][0]] if written else []
    for left, right in pairwise(written):
        parts += _gap(text, words, left, right), right[0]
    return "".join(parts)


def _leans(form: str) -> bool:
    """Whether typed text puts no space before this."""
    return bool(_CLITIC.fullmatch(form) or _CLOSING.fullmatch(form))


def _spell(form: str, replaced: Sequence[str], context: Sequence[str]) -> str:
    """Case a new word like the words that it replaces, or like the whole passage."""
    if moved := [spelling for spelling in context[1:] if spelling.lower() == form != spelling]:
        return moved[0]
    if any("’" in spelling for spelling in context):
        form = form.replace("'", "’")
    cased = [spelling for spelling in context if spelling.lower() != spelling.upper()]
    if any(all(map(str.isupper, group)) and len("".join(group)) > 1 for group in (replaced, cased)):
        return form.upper()
    whole = [spelling for spelling in cased if not _leans(spelling.lower())]
    if len(whole) > 2 and all(spelling[0].isupper() for spelling in whole) and not _leans(form):
        return form.capitalize()
    return "I" if form == "i" and not all(map(str.islower, cased)) else form


def _mend_capital(written: list[tuple[str, int | None]], spellings: Sequence[str], common: Container[str]) -> None:
    """Keep the sentence's capital on its first word when that word changes."""
    old = next((at for at, spelling in enumerate(spellings) if spelling[0].isalnum()), None)
    new = next((at for at, (spelling, _) in enumerate(written) if spelling[0].isalnum()), None)
    if old is None or new is None or not spellings[old][0].isupper() or written[new][1] == old:
        return
    titled = len(spellings) > 2 and all(not spelling[0].islower() for spelling in spellings)
    for at, (spelling, origin) in enumerate(written):
        if at == new and spelling.islower() and is_plain(spelling):
            written[at] = spelling[0].upper() + spelling[1:], origin
        elif origin == old and spelling.istitle() and spelling != "I" and spelling.lower() in common and not titled:
            written[at] = spelling.lower(), origin


def _gap(text: str, words: Sequence[Word], left: tuple[str, int | None], right: tuple[str, int | None]) -> str:
    """The space between two written words."""

    def before(at: int) -> str:
        return text[words[at - 1].end : words[at].start]

    (left_spelling, a), (right_spelling, b) = left, right
    if a is not None and b == a + 1:
        return before(a + 1)
    form = right_spelling.lower().replace("’", "'")
    if _leans(form) or (b and not before(b) and not form[0].isalnum() and form not in _OPENING):
        if b:
            return before(b)
        # Follow the passage's own clitics or punctuation, those of the same kind first.
        alike = sorted(
            (bool(_CLITIC.fullmatch(word.form)) != bool(_CLITIC.fullmatch(form)), before(at))
            for at, word in enumerate(words)
            if at and _leans(word.form)
        )
        return " " if alike and alike[0][1] else ""
    if a is not None and a + 1 < len(words):
        opens = not left_spelling[-1].isalnum() and words[a + 1].form[0].isalnum()
        if before(a + 1) or opens:
            return before(a + 1)
    return (before(b) if b else "") or " "
