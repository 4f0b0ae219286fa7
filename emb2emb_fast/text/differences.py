"""What a rewrite changed, word by word."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

_PIECE = re.compile(r"\s*(?:[\w'’]+|\S)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def differences(source: str, text: str) -> Iterator[tuple[str, str]]:
    """Stretches of both texts on one line, each "kept", "removed" or "added"."""
    old, new = (_PIECE.findall(_CONTROL.sub(" ", version)) for version in (source, text))
    before, after = ([piece.lstrip() for piece in pieces] for pieces in (old, new))
    for tag, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        for kind, pieces in [("kept", new[c:d])] if tag == "equal" else [("removed", old[a:b]), ("added", new[c:d])]:
            if stretch := "".join(pieces):
                yield "kept", " " * stretch[0].isspace()
                yield kind, stretch.lstrip()
