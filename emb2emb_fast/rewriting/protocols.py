"""The two seams of a Rewriter: an editor proposes, and a checker judges."""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.edits import Edit
from emb2emb_fast.text.passages import Passage


class Options(NamedTuple):
    """What the user asks of an editor."""

    strength: float = 1.0  # above 0
    beam: int = 1
    wanted: int = 1  # how many distinct candidates may be read
    banned: tuple[str, ...] = ()  # single words, in lower case


class Candidate(NamedTuple):
    edits: tuple[Edit, ...]  # in the passage's text, and in order
    score: float = 0.0  # on the editor's own scale


class Editor(Protocol):
    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> Sequence[Iterable[Candidate]]:
        """Each passage's candidates, best first. A model trained on pairs has no targets.

        They are read only as far as they are needed, so they may come from a generator. The Rewriter passes over one
        that repeats another, touches what is protected, writes what is banned or leaves no word.
        """


class Stance(Enum):
    """How a passage stands toward a target."""

    MEETS = "meets"
    NEUTRAL = "neutral"
    OPPOSES = "opposes"


class _Reading(NamedTuple):
    stance: Stance
    confidence: float  # that the passage meets the target
    doubt: str | None = None  # why a text that needs no edit cannot rest its success on this passage
    fault: str | None = None  # why no text is a success while this passage stays as it is


class Reading(_Reading):
    """`quality` is as a Verdict's, for the passage left as it is."""

    quality: float | None = None

    def __new__(
        cls,
        stance: Stance,
        confidence: float,
        doubt: str | None = None,
        fault: str | None = None,
        quality: float | None = None,
    ) -> "Reading":
        reading = super().__new__(cls, stance, confidence, doubt, fault)
        reading.quality = quality
        return reading


class _Verdict(NamedTuple):
    confidence: float
    reason: str | None = None  # why the rewrite is refused
    is_harmful: bool = False  # it is worse than no rewrite, and is never returned


class Verdict(_Verdict):
    """`quality` is the probability that a reader accepts it. It is no item of the tuple, which users unpack."""

    quality: float | None = None

    def __new__(
        cls, confidence: float, reason: str | None = None, is_harmful: bool = False, quality: float | None = None
    ) -> "Verdict":
        verdict = super().__new__(cls, confidence, reason, is_harmful)
        verdict.quality = quality
        return verdict

    @property
    def accepts(self) -> bool:
        return self.reason is None


class Checker(Protocol):
    """It sees texts alone, and knows nothing of how they were made or ranked."""

    def read(self, passages: Sequence[Passage], targets: Sequence[Target]) -> list[list[Reading]]:
        """How each passage stands toward each target, before any edit."""

    def check(self, passages: Sequence[Passage], rewrites: Sequence[str], targets: Sequence[Target]) -> list[Verdict]:
        """Judge one rewrite of each passage. A passage may come more than once."""
