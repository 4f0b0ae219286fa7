"""Finding a column, key or sheet by the name that a user gave."""

import unicodedata
from collections.abc import Sequence

from emb2emb_fast.errors import InputError

DEFAULT_COLUMN = "text"


def fold(name: str) -> str:
    """A name without its letter case, the spaces around it, or the way that its accents are composed."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """The places of that very name, or else of those that fold to it."""
    exact = [at for at, name in enumerate(names) if name == wanted]
    return exact or [at for at, name in enumerate(names) if fold(name) == fold(wanted)]


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:12])


def find_name(wanted: str, names: Sequence[str], where: str, flag: str, kind: str = "column") -> int:
    found = matches(wanted, names)
    if len(found) > 1:
        raise InputError(f"{where} has more than one {kind} named {wanted!r}")
    if not found:
        choice = f"; choose from {listed(names)} with {flag}" if names else ""
        raise InputError(f"{where} has no {kind} {wanted!r}{choice}")
    return found[0]


def find_text_column(column: str | None, names: Sequence[str], where: str, flag: str = "--column") -> int:
    """The named column; by default the only one, or the one called "text"."""
    if column is None and len(names) == 1:
        return 0
    return find_name(DEFAULT_COLUMN if column is None else column, names, where, flag)
