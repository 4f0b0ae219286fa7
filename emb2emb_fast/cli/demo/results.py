"""What the page shows for one request: the ranked rewrites as HTML, with their edits marked."""

from collections.abc import Iterator
from pathlib import Path

import jinja2

import emb2emb_fast as ef

REWRITES = 5
MAX_CHARACTERS = 5000  # more would keep the page waiting after every turn of the dial

_TEMPLATE = jinja2.Template(
    Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True, trim_blocks=True
)


def answer(
    rewriter: ef.Rewriter,
    text: str,
    to: str | list[str] | None = None,
    strength: float = 1.0,
    method: str = "auto",
    keep: str = "",
    ban: str = "",
) -> str:
    """`keep` and `ban` are phrases between commas. A mistake gives its message, which may quote the user, as text."""
    if not text.strip():
        return _TEMPLATE.render(hint="Type a text to rewrite.")
    if len(text) > MAX_CHARACTERS:
        return _TEMPLATE.render(
            mistake=f"this page takes {MAX_CHARACTERS:,} characters, not {len(text):,}; 'emb2emb rewrite' takes more"
        )
    try:
        (best,) = rewriter.search([text], to, method, strength, n=REWRITES, keep=_phrases(keep), ban=_phrases(ban))
    except (ef.InputError, ef.BackendError) as error:
        return _TEMPLATE.render(mistake=str(error))
    return _TEMPLATE.render(rewrites=[best, *best.alternatives], pieces=_pieces)


def _phrases(listed: str) -> list[str]:
    return [phrase.strip() for phrase in listed.split(",") if phrase.strip()]


def _pieces(rewrite: ef.Rewrite) -> Iterator[tuple[str, str, str]]:
    """The source in order: what stays, then what an edit removes and what it adds."""
    position = 0
    for start, stop, replacement in rewrite.edits:
        yield rewrite.source[position:start], rewrite.source[start:stop], replacement
        position = stop
    yield rewrite.source[position:], "", ""
