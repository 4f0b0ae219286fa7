"""A change to a text, as spans of its characters."""

from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    """`replacement` takes the place of `source[start:stop]`."""

    start: int
    stop: int
    replacement: str


def apply_edits(source: str, edits: Iterable[Edit]) -> str:
    """The edits are in order, and do not overlap."""
    pieces: list[str] = []
    position = 0
    for start, stop, replacement in edits:
        if not position <= start <= stop <= len(source):
            raise ValueError(f"the edit of {start}..{stop} is out of order, or outside the text")
        pieces += source[position:start], replacement
        position = stop
    return "".join(pieces) + source[position:]
