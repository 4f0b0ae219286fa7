"""The two seams of a Rewriter: an editor proposes, and a checker judges."""

from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.edits import Edit
from emb2emb_fast.text.passages import Passage


class Options(NamedTuple):
    """What the user asks of an editor.

    Attributes:
        strength: Above 0. A greater one gives up more of the source for more style.
        beam: The width that the user asks of a beam search.
        wanted: How many distinct candidates may be read.
        banned: Single words, in lower case, that no edit may write.
    """

    strength: float = 1.0
    beam: int = 1
    wanted: int = 1
    banned: tuple[str, ...] = ()


class Candidate(NamedTuple):
    """One way to rewrite a passage.

    Attributes:
        edits: Each `Edit` in the passage's text, in order.
        score: On the editor's own scale.
    """

    edits: tuple[Edit, ...]
    score: float = 0.0


class Editor(Protocol):
    """Proposes rewrites. Pass any object with this method as a Rewriter's `method`.

    Example:
        >>> class Praise:
        ...     def propose(self, passages, targets, options):
        ...         last_words = [passage.words[-2] for passage in passages]
        ...         return [[ef.Candidate((ef.Edit(word.start, word.end, "great"),))] for word in last_words]
        >>> ef.Rewriter.load().rewrite(["The soup was terrible."], "positive", method=Praise())
        ['The soup was great.']
    """

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> Sequence[Iterable[Candidate]]:
        """Each passage's candidates, best first. A model trained on pairs has no targets.

        They are read only as far as they are needed, so they may come from a generator. The Rewriter passes over one
        that repeats another, touches what is protected, writes what is banned or leaves no word.
        """


class Stance(Enum):
    """How a passage stands toward a target: it `MEETS` it, is `NEUTRAL`, or `OPPOSES` it."""

    MEETS = "meets"
    NEUTRAL = "neutral"
    OPPOSES = "opposes"


class _Reading(NamedTuple):
    stance: Stance
    confidence: float
    doubt: str | None = None
    fault: str | None = None


class Reading(_Reading):
    """What a checker makes of a passage before any edit.

    Attributes:
        stance: Toward the target.
        confidence: That the passage meets the target.
        doubt: Why a text that needs no edit cannot rest its success on this passage.
        fault: Why no text is a success while this passage stays as it is.
        quality: As a Verdict's, for the passage left as it is.
    """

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
    reason: str | None = None
    is_harmful: bool = False


class Verdict(_Verdict):
    """What a checker makes of a rewrite.

    Attributes:
        confidence: That it has the target style.
        reason: Why it is refused; None accepts it.
        is_harmful: It is worse than no rewrite, and is never returned.
        quality: The probability that a reader accepts it. It is no item of the tuple, which users unpack.
    """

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
        """How each passage stands toward each target, before any edit.

        With no targets, as for pairs, a passage may have one reading all the same; if that MEETS, it is left alone.
        """

    def check(self, passages: Sequence[Passage], rewrites: Sequence[str], targets: Sequence[Target]) -> list[Verdict]:
        """Judge one rewrite of each passage. A passage may come more than once."""
