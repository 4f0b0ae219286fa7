"""A model folder's three files, read and replaced together. docs/models.md gives the format."""

import hashlib
import json
import re
import secrets
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from emb2emb_fast.errors import InputError
from emb2emb_fast.models import hub
from emb2emb_fast.models.migrations import check_version
from emb2emb_fast.text.files import PathLike, atomic_write, make_folder

_PRETRAINED = Path(__file__).parent.parent / "pretrained"
BUNDLED = _PRETRAINED / "yelp"
SHIPPED = {"bundled": BUNDLED, "sentiment": _PRETRAINED / "sentiment", "detox": _PRETRAINED / "detox"}

CONFIG, WEIGHTS, TOKENIZER = _FILES = "config.json", "model.safetensors", "tokenizer.json"
_MAX_CONFIG_BYTES = 1 << 20
# Three files cannot be replaced in one step. They are gathered in a new hidden folder, and then moved up. Reading
# looks there first once it is whole, so it always finds one model, old or new. Release 0.1.0 gave it no tag.
_INCOMING = re.compile(r"\.incoming(-[0-9a-f]{8})?")


class Contents(NamedTuple):
    config: dict[str, Any]  # with its format_version, and without the checksums
    weights: bytes
    tokenizer: bytes


def holds_model(folder: Path) -> bool:
    """Whether this library has saved a model there."""
    return _stored_digests(_locate(folder)[CONFIG]) is not None


def check_vacant(folder: Path, overwrite: bool, option: str = "--overwrite") -> None:
    """Refuse to save over a model unless told to, and over anything else at all."""
    if holds_model(folder):
        if not overwrite:
            raise InputError(f"{folder} already holds a model; pass {option} to replace it")
        return
    for name in _FILES:
        if (folder / name).exists() or (folder / name).is_symlink():
            raise InputError(
                f"{folder / name} is in the way, and is no part of an emb2emb model; move it, or choose another folder"
            )


def find_folder(name: PathLike | None, revision: str | None = None) -> Path:
    """A folder, a shipped model (for None, the bundled one), or the download of a Hugging Face Hub name."""
    if revision is not None:
        if not hub.is_hub_name(name):
            raise InputError(f"only a model on the Hub has a revision, and {name or 'bundled'} names a folder here")
        return hub.download(str(name), _FILES, revision)
    if name is None:
        return BUNDLED
    if name in SHIPPED and not any(path.exists() for path in _locate(Path(name)).values()):
        return SHIPPED[str(name)]
    return hub.download(str(name), _FILES) if hub.is_hub_name(name) else Path(name)


def write_folder(folder: Path, given: Contents) -> None:
    contents = {WEIGHTS: given.weights, TOKENIZER: given.tokenizer}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    config = given.config | {"sha256": digests}
    contents[CONFIG] = (json.dumps(config, indent=2) + "\n").encode()

    check_vacant(folder, overwrite=True)
    _move_up(folder)
    incoming = make_folder(folder) / f".incoming-{secrets.token_hex(4)}"
    incoming.mkdir()
    try:
        for name, data in contents.items():  # the config comes last, and makes it whole
            with atomic_write(incoming / name) as file:
                file.write(data)
    except BaseException:
        shutil.rmtree(incoming)
        raise
    _move_up(folder)


def read_folder(folder: Path) -> Contents:
    """What `write_folder` was given."""
    if not folder.is_dir():
        raise InputError(f"there is no model folder at {folder}")
    paths = _locate(folder)
    for name in _FILES:
        if not paths[name].is_file():
            raise InputError(f"{folder} is not a whole model folder: it has no {name}")
    path = paths[CONFIG]
    try:
        if path.stat().st_size > _MAX_CONFIG_BYTES:
            raise ValueError("it is larger than 1 MB")
        config = dict(json.loads(path.read_bytes()))
        check_version(config["format_version"])
        digests = {name: config["sha256"][name] for name in (WEIGHTS, TOKENIZER)}
        del config["sha256"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"cannot use {path}: {cause(error)}") from error
    contents = {name: paths[name].read_bytes() for name in digests}
    for name, data in contents.items():
        if hashlib.sha256(data).hexdigest() != digests[name]:
            raise InputError(
                f"{folder / name} is damaged or belongs to another model: its checksum differs from {CONFIG}'s"
            )
    return Contents(config, contents[WEIGHTS], contents[TOKENIZER])


def checked_files(folder: Path) -> dict[str, Path]:
    """Where the three files are, once they have proved whole."""
    read_folder(folder)
    return _locate(folder)


def cause(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]


def _stored_digests(config: Path) -> dict[str, str] | None:
    """The checksums in a config that `write_folder` made, and None for any other file."""
    try:
        if not config.is_file() or config.stat().st_size > _MAX_CONFIG_BYTES:
            return None
        fields = json.loads(config.read_bytes())
        digests = {name: fields["sha256"][name] for name in (WEIGHTS, TOKENIZER)}
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        return None
    return digests if "format_version" in fields else None


def _locate(folder: Path) -> dict[str, Path]:
    """Where each file is: in the folder, unless a save was killed as it moved them up."""
    settled = {name: folder / name for name in _FILES}
    for incoming in sorted(folder.glob(".incoming*")):
        if not _INCOMING.fullmatch(incoming.name) or incoming.is_symlink():
            continue
        waiting = {path.name: path for path in incoming.glob("*")}
        if waiting and waiting.keys() <= settled.keys() and _is_one_model(settled | waiting):
            return settled | waiting
    return settled


def _is_one_model(paths: dict[str, Path]) -> bool:
    digests = _stored_digests(paths[CONFIG])
    return digests is not None and all(
        paths[name].is_file() and hashlib.sha256(paths[name].read_bytes()).hexdigest() == digest
        for name, digest in digests.items()
    )


def _move_up(folder: Path) -> None:
    waiting = [path for path in _locate(folder).values() if path.parent != folder]
    for path in waiting:
        path.replace(folder / path.name)
    if waiting:
        waiting[0].parent.rmdir()
