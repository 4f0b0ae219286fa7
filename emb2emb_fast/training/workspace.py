"""The checkpoint folder of a run, inside its output folder. Nothing there is removed unless a run made it."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.folder import check_vacant
from emb2emb_fast.text.files import atomic_write, remove_with_partials
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.training.checkpoints import STAGES, read_checkpoint

TOKENIZER, TEACHER = "tokenizer.json", "teacher.json"

_FOLDERS = ".checkpoints", ".emb2emb-checkpoints"  # the second serves where the first is the user's own
_IDENTITY, _LOCK = "identity", "lock"
_DIGEST = re.compile(rb"[0-9a-f]{64}")


def scratch_folder(out: Path | None) -> Path | None:
    """Where the corpus is kept while it trains: on the output's disk, since the system's may be small or in memory."""
    nearest = next((path for path in ([out, *out.absolute().parents] if out else []) if path.is_dir()), None)
    return nearest if nearest and os.access(nearest, os.W_OK) else None


@contextmanager
def workspace(out: Path | None, identity: str, overwrite: bool) -> Iterator[Path | None]:
    """Yield the folder for checkpoints, and remove them once the run has ended well.

    `identity` is a SHA-256 of the data and settings. Checkpoints under another one are a different run's.
    """
    if out is None:
        yield None
        return
    check_vacant(out, overwrite)
    try:
        folder = _find_folder(out) or _make_folder(out, identity)
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"another run is training in {out}") from error
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from error
    with lock:
        _resume_or_clear(folder, identity, overwrite)
        yield folder
        _clear(folder)
        remove_with_partials(folder / _IDENTITY)
    (folder / _LOCK).unlink(missing_ok=True)
    with suppress(OSError):  # someone has put files of their own there
        folder.rmdir()


def remove_stages(folder: Path) -> None:
    """The checkpoints of every network."""
    for path in _checkpoints(folder):
        remove_with_partials(path)


def _find_folder(out: Path) -> Path | None:
    """The folder that an earlier run made, which is known by its identity file."""
    for name in _FOLDERS:
        mark = out / name / _IDENTITY
        if mark.is_file() and mark.stat().st_size == 64 and _DIGEST.fullmatch(mark.read_bytes()):
            return mark.parent
    return None


def _make_folder(out: Path, identity: str) -> Path:
    """It appears with its identity file in it, so that it is never taken for the user's."""
    free = [out / name for name in _FOLDERS if not os.path.lexists(out / name)]
    if not free:
        raise InputError(f"{out / _FOLDERS[-1]} is in the way, and is no run's folder; move it, or choose another")
    draft = out / f"{free[0].name}-{secrets.token_hex(4)}"
    draft.mkdir(parents=True)
    try:
        with atomic_write(draft / _IDENTITY) as file:
            file.write(identity.encode())
        return draft.rename(free[0])
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _resume_or_clear(folder: Path, identity: str, overwrite: bool) -> None:
    saved = [path for path in _checkpoints(folder) if path.exists()]
    if (folder / _IDENTITY).read_text() != identity:
        obstacle = f"{folder.parent} holds an unfinished run with other data or settings"
    elif damaged := _first_damaged(saved, folder / TOKENIZER):
        obstacle = f"the checkpoint {damaged} is damaged, so the run cannot go on"
    else:
        return
    if (saved or (folder / TEACHER).exists()) and not overwrite:
        raise InputError(f"{obstacle}; pass --overwrite to start again")
    _clear(folder)
    with atomic_write(folder / _IDENTITY) as file:
        file.write(identity.encode())


def _first_damaged(checkpoints: list[Path], tokenizer: Path) -> Path | None:
    for path in checkpoints:
        try:
            read_checkpoint(path)
        except InputError:
            return path
    if tokenizer.exists():
        try:
            Tokenizer(tokenizer.read_text(encoding="utf-8"))
        except Exception:  # the tokenizers library raises nothing narrower
            return tokenizer
    return None


def _checkpoints(folder: Path) -> list[Path]:
    return [folder / f"{stage}.safetensors" for stage in STAGES]


def _clear(folder: Path) -> None:
    remove_stages(folder)
    for name in TOKENIZER, TEACHER:
        remove_with_partials(folder / name)
