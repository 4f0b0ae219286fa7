"""What counts as a list of texts, and how large one may be."""

from collections.abc import Iterable, Iterator

from emb2emb_fast.errors import InputError

MAX_CHARACTERS = 100_000  # in one text or line
MAX_STYLES = 64


def checked_texts(texts: Iterable[str], name: str = "texts") -> Iterator[str]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"{name} must be a list of strings, got one {type(texts).__name__}")
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"{name} must hold strings, but item {number} is a {type(text).__name__}")
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"item {number} of {name} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}")
        if not text.isascii() and text.encode(errors="replace").decode() != text:
            raise InputError(f"item {number} of {name} is not valid Unicode: it was decoded with the wrong encoding")
        yield text


def check_texts(texts: Iterable[str], name: str = "texts") -> list[str]:
    return list(checked_texts(texts, name))
