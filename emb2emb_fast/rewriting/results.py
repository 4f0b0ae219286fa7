"""What a rewrite returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rewrite:
    """One text, or one of its sentences.

    `confidence` is the model's own probability that `text` has the target style, and `success` is
    False where a sentence that needed rewriting did not reach it. A blank text has neither.
    """

    source: str
    text: str
    success: bool
    confidence: float
    sentences: tuple["Rewrite", ...] = ()
