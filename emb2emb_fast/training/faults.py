"""Spoiling a good rewrite in the ways that editors do, so that a checker has faults to learn from."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from emb2emb_fast.models.config import GRAMMAR, MEANING, STYLE
from emb2emb_fast.text.differences import Change, changes_between
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.words import has_letters

Words = Sequence[str]

_CONTENT_SURPRISAL = 6.5  # rarer words than this say what a text is about
_TRIES = 6


class _Edited(NamedTuple):
    source: Words
    target: Words
    changes: list[Change]
    kept: list[int]  # places in the target


class Spoiler:
    """`others` are targets of other pairs, from which stray words are taken."""

    def __init__(self, known: Frequencies, others: Sequence[Words], generator: random.Random) -> None:
        self._known = known
        self._others = others
        self._random = generator
        self._ways: list[tuple[Callable[[_Edited], Words | None], int, float]] = [
            (self._leave_some, STYLE, 6),
            (self._keep_both, STYLE, 1),
            (self._cut_short, GRAMMAR, 0.7),
            (self._drop_new_word, GRAMMAR, 0.7),
            (self._stray_word, GRAMMAR, 1),
            (self._repeat, GRAMMAR, 0.7),
            (self._swap, GRAMMAR, 0.5),
            (self._drop_content, MEANING, 1),
            (self._replace_content, MEANING, 1.5),
            (self._add_content, MEANING, 0.5),
        ]

    def spoil(self, source: Words, target: Words) -> tuple[list[str], int] | None:
        """A faulty rewrite and its verdict; None if the pair is too short for any that was tried."""
        edited = _edited(source, target)
        for way, verdict, _ in self._random.choices(self._ways, [weight for *_, weight in self._ways], k=_TRIES):
            words = way(edited) if edited.changes else None
            if words and list(words) not in (list(source), list(target)):
                return list(words), verdict
        return None

    def half_done(self, source: Words, target: Words) -> list[str] | None:
        """The target with some of its edits undone; None if it has but one."""
        return self._leave_some(_edited(source, target))

    def _leave_some(self, pair: _Edited) -> list[str] | None:
        telling = [change for change in pair.changes if any(map(self._is_content, pair.source[change.old]))]
        if not telling or len(pair.changes) < 2:
            return None
        undone = self._random.sample(telling, self._random.randint(1, max(len(telling) - 1, 1)))
        words = list(pair.target)
        for change in sorted(undone, key=lambda change: -change.new.start):
            words[change.new] = pair.source[change.old]
        return words

    def _keep_both(self, pair: _Edited) -> Words:
        old, new = self._random.choice(pair.changes)
        return [*pair.target[: new.stop], *pair.source[old], *pair.target[new.stop :]]

    def _cut_short(self, pair: _Edited) -> Words | None:
        """After a word that cannot end a sentence."""
        words = pair.target
        ends = [at + 1 for at in range(len(words) - 2) if has_letters(words[at]) and not self._is_content(words[at])]
        return [*words[: self._random.choice(ends)], "."] if ends else None

    def _drop_new_word(self, pair: _Edited) -> Words | None:
        _, new = self._random.choice(pair.changes)
        if new.stop - new.start < 2:
            return None
        at = self._random.randrange(new.start, new.stop)
        return [*pair.target[:at], *pair.target[at + 1 :]] if has_letters(pair.target[at]) else None

    def _stray_word(self, pair: _Edited) -> Words | None:
        """In the place of an edit, or beside it."""
        _, new = self._random.choice(pair.changes)
        word = self._random.choice(self._random.choice(self._others)).lower()
        stop = self._random.choice([new.start, new.stop])
        return [*pair.target[: new.start], word, *pair.target[stop:]] if has_letters(word) else None

    def _repeat(self, pair: _Edited) -> Words | None:
        start = self._random.randrange(len(pair.target))
        stretch = pair.target[start : start + self._random.randint(1, 3)]
        return [*pair.target[:start], *stretch, *pair.target[start:]] if all(map(has_letters, stretch)) else None

    def _swap(self, pair: _Edited) -> Words | None:
        at = max(self._random.choice(pair.changes).new.start - self._random.randint(0, 1), 0)
        both = pair.target[at : at + 2]
        return [*pair.target[:at], *both[::-1], *pair.target[at + 2 :]] if all(map(has_letters, both)) else None

    def _drop_content(self, pair: _Edited) -> Words | None:
        if (at := self._kept_content(pair)) is None:
            return None
        start, stop = max(at - self._random.randint(1, 3), 0), at + self._random.randint(1, 3)
        return [*pair.target[:start], *pair.target[stop:]]

    def _replace_content(self, pair: _Edited) -> Words | None:
        words = [word for word in self._random.choice(self._others)[1:] if self._is_content(word)]
        if (at := self._kept_content(pair)) is None or not words:
            return None
        return [*pair.target[:at], self._random.choice(words), *pair.target[at + 1 :]]

    def _add_content(self, pair: _Edited) -> Words:
        return [*pair.target, *self._random.choice(self._others)[:10]]

    def _kept_content(self, pair: _Edited) -> int | None:
        places = [at for at in pair.kept if self._is_content(pair.target[at])]
        return self._random.choice(places) if places else None

    def _is_content(self, word: str) -> bool:
        return has_letters(word) and self._known.surprisal(word.lower()) > _CONTENT_SURPRISAL


def _edited(source: Words, target: Words) -> _Edited:
    changes = changes_between([word.lower() for word in source], [word.lower() for word in target])
    new = {at for change in changes for at in range(change.new.start, change.new.stop)}
    return _Edited(source, target, changes, [at for at in range(len(target)) if at not in new])
