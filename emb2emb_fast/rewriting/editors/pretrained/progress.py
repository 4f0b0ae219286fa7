"""What has been found for one passage, and what is still to try."""

from collections.abc import Sequence
from typing import NamedTuple

from emb2emb_fast.autoencoders.denoiser.search import Path
from emb2emb_fast.rewriting.editors.pretrained.inputs import Input, Text
from emb2emb_fast.rewriting.protocols import Verdict
from emb2emb_fast.text.edits import Edit
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.typed import Typed


class Attempt(NamedTuple):
    given: Input
    prefix: tuple[int, ...] = ()
    log_probability: float = 0.0  # of the prefix
    promise: float = 0.0  # that of the whole path, if it went on as well as the one that it forks from


class Found(NamedTuple):
    edits: tuple[Edit, ...]
    log_probability: float
    verdict: Verdict
    score: float


class Progress:
    def __init__(self, passage: Passage, shown: Typed) -> None:
        self.passage = passage
        words = zip(shown.places, shown.spellings, strict=True)
        self.text = Text(shown, {spelling for place, spelling in words if passage.protected[place]})
        self.word_needs: Sequence[float] = ()
        self.found: dict[str, Found] = {}
        self.passed_again: set[str] = set()
        self._untried: list[Attempt] = []

    def ranked(self) -> list[str]:
        """The texts that were found, the accepted ones first."""
        return sorted(self.found, key=lambda text: (not self.found[text].verdict.accepts, -self.found[text].score))

    def best_quality(self) -> float:
        return max((found.verdict.quality or 0.0 for found in self.found.values()), default=0.0)

    def add_forks(self, attempt: Attempt, path: Path, log_probability: float) -> None:
        """`log_probability` is that of all that led to the end of the path."""
        for fork in path.forks:
            prefix = (*path.tokens[: fork.place], fork.token)
            so_far = attempt.log_probability + fork.log_probability
            self._untried.append(Attempt(attempt.given, prefix, so_far, log_probability - fork.regret))

    def take(self, count: int) -> list[Attempt]:
        """The most promising of the forks."""
        self._untried.sort(key=lambda attempt: -attempt.promise)
        taken, self._untried = self._untried[:count], self._untried[count:]
        return taken

    def without_idle(self, edits: tuple[Edit, ...], share: float) -> tuple[Edit, ...]:
        """Those that are needed at least this share as much as the most needed one."""
        needs = [self._need(edit) for edit in edits]
        return tuple(edit for edit, need in zip(edits, needs, strict=True) if need >= share * max(needs))

    def _need(self, edit: Edit) -> float:
        """The greatest among the words that it replaces; or for an insertion, of the word that follows."""
        words = [self.passage.words[place] for place in self.text.shown.places]
        later = [(word, need) for word, need in zip(words, self.word_needs, strict=True) if word.end > edit.start]
        return max([need for at, (word, need) in enumerate(later) if at == 0 or word.start < edit.stop], default=0.0)
