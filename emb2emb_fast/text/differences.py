"""What a rewrite changed, word by word."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

_PIECE = re.compile(r"[\w'’]+|\s+|.")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def differences(source: str, text: str) -> Iterator[tuple[str, str]]:
    """Stretches of both texts on one line, each "kept", "removed" or "added"."""
    old, new = (_PIECE.findall(_CONTROL.sub(" ", version)) for version in (source, text))
    for tag, a, b, c, d in SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes():
        stretches = [("kept", new[c:d])] if tag == "equal" else [("removed", old[a:b]), ("added", new[c:d])]
        yield from ((kind, "".join(pieces)) for kind, pieces in stretches if pieces)
