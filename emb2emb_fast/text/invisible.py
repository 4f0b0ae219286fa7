"""Taking out the characters that would hide a word, while remembering where the rest stood."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import regex

_SOFT_HYPHEN = "\u00ad"
_INVISIBLE = r"[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]"
_JOINER = rf"(?<=\p{{Latin}}{_INVISIBLE}?)[\u200c\u200d]+"  # in other scripts and in emoji, they are spelling
_WRAPPED = r"(?<=\p{L})[-\u00ad]\r?\n[ \t]*(?=\p{Ll})"
_HIDING = regex.compile(rf"(?P<wrapped>{_WRAPPED})|(?:{_INVISIBLE}|{_JOINER})+")
_LETTERS_BEFORE = regex.compile(r"(?r)\p{L}{0,40}")
_LETTERS_AFTER = regex.compile(r"\p{L}{0,40}")


class Visible(NamedTuple):
    text: str
    offsets: Sequence[int]  # of each of its characters in the source, and then the source's length

    def in_source(self, start: int, stop: int) -> tuple[int, int]:
        """The span in the source, without what is invisible at either end."""
        return self.offsets[start], self.offsets[stop - 1] + 1 if stop > start else self.offsets[start]


def visible_text(source: str, known: Container[str]) -> Visible:
    """`source` without invisible characters, and with a known word whole where a line's end had hyphenated it.

    One that stands between two known words, which make no word together, is read as a space.
    """
    pieces: list[str] = []
    offsets: list[int] = []
    position = 0
    for match in _HIDING.finditer(source):
        start, stop = match.span()
        before = _letters(_LETTERS_BEFORE.match(source, 0, start))
        after = _letters(_LETTERS_AFTER.match(source, stop))
        is_one_word = before + after in known or _SOFT_HYPHEN in match[0]
        if match["wrapped"] and not is_one_word:
            continue
        pieces.append(source[position:start])
        offsets += range(position, start)
        if not is_one_word and before in known and after in known:
            pieces.append(" ")
            offsets.append(start)
        position = stop
    if not pieces:
        return Visible(source, range(len(source) + 1))
    return Visible("".join(pieces) + source[position:], [*offsets, *range(position, len(source) + 1)])


def _letters(match: "regex.Match[str] | None") -> str:
    return match[0].lower() if match else ""
