"""How often each word stood in a model's training text, and what follows from that."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

_COMMON = 9.2  # surprisal: once in 10,000 words
_FUNCTION_WORD = 6.0  # once in 400
_UNFAMILIAR = 11.5  # once in 100,000, as a word that strayed in from another language
_FULL_COVERAGE = 0.9


class Frequencies:
    def __init__(self, counts: Mapping[str, int]) -> None:
        self.counts = counts
        self._total = sum(counts.values())
        self._log_total = math.log(self._total + 1)

    def __contains__(self, form: object) -> bool:
        return form in self.counts

    def surprisal(self, form: str) -> float:
        """Minus the log of a word's frequency."""
        return self._log_total - math.log(self.counts.get(form, 1))

    def is_common(self, form: str) -> bool:
        return form in self.counts and self.surprisal(form) < _COMMON

    def knows_script(self, forms: Sequence[str]) -> bool:
        """Whether at least half of the letters in these words stood in the training text."""
        if all(form in self.counts for form in forms):
            return True
        letters = [letter for form in forms for letter in form if letter.isalpha()]
        return 2 * sum(letter in self._alphabet for letter in letters) >= len(letters)

    def knows_language(self, forms: Sequence[str]) -> bool:
        """False where most of many words are unknown, or where half are unfamiliar and none is a function word.

        A training text that is too small for its language cannot tell, and accepts anything.
        """
        if self._coverage < _FULL_COVERAGE:
            return True
        unknown = sum(form not in self.counts for form in forms)
        if unknown >= 4 and 5 * unknown >= 3 * len(forms):
            return False
        if not unknown or any(self.surprisal(form) < _FUNCTION_WORD for form in forms if form in self.counts):
            return True
        unfamiliar = sum(form not in self.counts or self.surprisal(form) > _UNFAMILIAR for form in forms)
        return unfamiliar < 2 or 2 * unfamiliar < len(forms)

    @cached_property
    def _alphabet(self) -> frozenset[str]:
        return frozenset("".join(self.counts))

    @cached_property
    def _coverage(self) -> float:
        """Good and Turing's estimate of the share of new text's words that are known."""
        return 1 - sum(count == 1 for count in self.counts.values()) / max(self._total, 1)
