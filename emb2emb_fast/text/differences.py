"""What a rewrite changed: as slices, or as stretches on one line, each "kept", "removed" or "added"."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from emb2emb_fast.text.edits import Edit

_PIECE = re.compile(r"\s*(?:[\w'’]+|\S)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_WINDOW = 120  # words that are aligned at a time, since aligning takes quadratic time or worse

Opcode = tuple[str, int, int, int, int]


class Change(NamedTuple):
    """A stretch of the source, and the stretch of the target that took its place."""

    old: slice
    new: slice


def changes_between(source: Sequence[object], target: Sequence[object]) -> list[Change]:
    opcodes = SequenceMatcher(None, source, target, autojunk=False).get_opcodes()
    return [Change(slice(a, b), slice(c, d)) for tag, a, b, c, d in opcodes if tag != "equal"]


def stretches(source: str, edits: Iterable[Edit]) -> Iterator[tuple[str, str]]:
    """For a rewrite of ours, whose edits are known."""
    position = 0
    for start, stop, replacement in [*edits, Edit(len(source), len(source), "")]:
        for kind, stretch in ("kept", source[position:start]), ("removed", source[start:stop]), ("added", replacement):
            if stretch:
                yield kind, _CONTROL.sub(" ", stretch)
        position = stop


def differences(source: str, text: str) -> Iterator[tuple[str, str]]:
    """For any two texts, such as a source and a rival's output, which must be aligned word by word."""
    old, new = (_PIECE.findall(_CONTROL.sub(" ", version).rstrip()) for version in (source, text))
    before, after = ([piece.lstrip() for piece in pieces] for pieces in (old, new))
    for tag, a, b, c, d in _align(before, after):
        for kind, pieces in [("kept", new[c:d])] if tag == "equal" else [("removed", old[a:b]), ("added", new[c:d])]:
            if stretch := "".join(pieces):
                yield "kept", " " * stretch[0].isspace()
                yield kind, stretch.lstrip()


def _align(old: list[str], new: list[str]) -> Iterator[Opcode]:
    """As `SequenceMatcher.get_opcodes`, one window after another."""
    i = j = 0
    while i < len(old) or j < len(new):
        opcodes = SequenceMatcher(None, old[i : i + _WINDOW], new[j : j + _WINDOW], autojunk=False).get_opcodes()
        tag, a, _, c, _ = opcodes[-1]
        cut_short = i + _WINDOW < len(old) or j + _WINDOW < len(new)
        if cut_short and tag != "equal" and a + c >= _WINDOW:  # these words may match in the next window
            opcodes.pop()
        yield from ((tag, i + a, i + b, j + c, j + d) for tag, a, b, c, d in opcodes)
        i += opcodes[-1][2]
        j += opcodes[-1][4]
