"""A model folder's three files, read and replaced together. docs/models.md gives the format."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from emb2emb_fast import hub
from emb2emb_fast.errors import InputError
from emb2emb_fast.text.files import PathLike, atomic_write

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parent.parent / "pretrained" / "yelp"

CONFIG, WEIGHTS, TOKENIZER = _FILES = "config.json", "model.safetensors", "tokenizer.json"
_MAX_CONFIG_BYTES = 1 << 20
# Three files cannot be replaced in one step. They are gathered in a hidden folder that appears only once
# it is whole, and then moved up. Reading looks there first, so it always finds one model, old or new.
_STAGING, _INCOMING = ".staging", ".incoming"


def holds_model(folder: Path) -> bool:
    return any(_locate(folder, name).exists() for name in _FILES)


def find_folder(name: PathLike | None) -> Path:
    """A folder, the bundled model for None or "bundled", or the download of a Hugging Face Hub name."""
    if name is None or (name == "bundled" and not Path(name).exists()):
        return BUNDLED
    return hub.download(str(name), _FILES) if hub.is_hub_name(name) else Path(name)


def write_folder(folder: Path, config: dict[str, Any], weights: bytes, tokenizer: bytes) -> None:
    contents = {WEIGHTS: weights, TOKENIZER: tokenizer}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    config = {"format_version": FORMAT_VERSION, **config, "sha256": digests}
    contents[CONFIG] = (json.dumps(config, indent=2) + "\n").encode()

    _move_up(folder)
    (folder / _STAGING).mkdir(parents=True, exist_ok=True)
    try:
        for name, data in contents.items():
            with atomic_write(folder / _STAGING / name) as file:
                file.write(data)
        (folder / _STAGING).rename(folder / _INCOMING)
    finally:
        shutil.rmtree(folder / _STAGING, ignore_errors=True)
    _move_up(folder)


def read_folder(folder: Path) -> tuple[dict[str, Any], bytes, bytes]:
    """What `write_folder` was given."""
    if not folder.is_dir():
        raise InputError(f"there is no model folder at {folder}")
    for name in _FILES:
        if not _locate(folder, name).is_file():
            raise InputError(f"{folder} is not a whole model folder: it has no {name}")
    path = _locate(folder, CONFIG)
    try:
        if path.stat().st_size > _MAX_CONFIG_BYTES:
            raise ValueError("it is larger than 1 MB")
        config = dict(json.loads(path.read_bytes()))
        if (version := config.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(f"its format_version is {version!r}, and this release reads {FORMAT_VERSION}")
        digests = {name: config["sha256"][name] for name in (WEIGHTS, TOKENIZER)}
        del config["sha256"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"cannot use {path}: {cause(error)}") from error
    contents = {name: _locate(folder, name).read_bytes() for name in digests}
    for name, data in contents.items():
        if hashlib.sha256(data).hexdigest() != digests[name]:
            raise InputError(
                f"{folder / name} is damaged or belongs to another model: its checksum differs from {CONFIG}'s"
            )
    return config, contents[WEIGHTS], contents[TOKENIZER]


def cause(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]


def _locate(folder: Path, name: str) -> Path:
    incoming = folder / _INCOMING / name
    return incoming if incoming.exists() else folder / name


def _move_up(folder: Path) -> None:
    if (folder / _INCOMING).exists():
        for name in _FILES:
            _locate(folder, name).replace(folder / name)
        shutil.rmtree(folder / _INCOMING)
