"""What a rewrite returns."""

from dataclasses import dataclass

from emb2emb_fast.text.edits import Edit


@dataclass(frozen=True)
class Rewrite:
    """One text, or one of its sentences.

    Attributes:
        source: What was given.
        text: The best attempt, even where it is no success.
        success: Whether the checker accepts every part that needed an edit.
        confidence: The model's own probability that `text` has the target style.
        sentences: The same for each sentence. A blank text has none.
        edits: Each (start, stop, replacement) in `source`, in order. Applying them gives `text`.
        reason: Why there was no success, in a few words; else None.
        alternatives: Up to n - 1 other rewrites of the text, all distinct, best first.
        quality: The checker's probability that a reader accepts `text`; None from a checker that has not learned it.
    """

    source: str
    text: str
    success: bool
    confidence: float
    sentences: tuple["Rewrite", ...] = ()
    edits: tuple[Edit, ...] = ()
    reason: str | None = None
    alternatives: tuple["Rewrite", ...] = ()
    quality: float | None = None
