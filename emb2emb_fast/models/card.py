"""The model card, README.md, which tells a stranger what a folder holds."""

import hashlib
import re
import warnings
from pathlib import Path

import jinja2

from emb2emb_fast import __version__
from emb2emb_fast.autoencoders.external import ExternalAutoencoder
from emb2emb_fast.models.base import Model
from emb2emb_fast.text.files import atomic_write

CARD = "README.md"

_TEMPLATE = Path(__file__).with_suffix(".md")
# The last line holds a digest of the others, so a card is replaced only while it is as this library wrote it.
_SEAL = re.compile(rb"<!-- emb2emb_fast card ([0-9a-f]{16}) -->\n")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def new_card(model: Model) -> bytes:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"text": _as_text, "literal": repr}
    template = environment.from_string(_TEMPLATE.read_text(encoding="utf-8"))
    body = template.render(
        config=model.config,
        styles=model.styles,
        autoencoder=model.autoencoder.config.kind,
        needs_autoencoder=isinstance(model.autoencoder, ExternalAutoencoder),
        version=__version__,
    ).encode()
    return body + _seal(body)


def write_card(model: Model, folder: Path) -> None:
    """A README.md that is the user's own, or that they have edited, stays as it is."""
    path = folder / CARD
    if path.is_symlink() or path.is_dir():
        return
    old = path.read_bytes().replace(b"\r\n", b"\n") if path.exists() else None
    if old is None or _is_unedited(old):
        with atomic_write(path) as file:
            file.write(new_card(model))
    elif _SEAL.search(old):
        warnings.warn(f"{path} has been edited, so it is kept, and may describe an earlier model", stacklevel=2)


def _seal(body: bytes) -> bytes:
    return f"<!-- emb2emb_fast card {hashlib.sha256(body).hexdigest()[:16]} -->\n".encode()


def _is_unedited(card: bytes) -> bool:
    body = _SEAL.sub(b"", card)
    return card == body + _seal(body)


def _as_text(value: object) -> str:
    """On one line, and never read as Markdown or HTML."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(str(value).split()))
