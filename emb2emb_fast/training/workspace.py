"""The checkpoint folder of a run, inside its output folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from emb2emb_fast.errors import InputError
from emb2emb_fast.rewriting.folder import holds_model
from emb2emb_fast.text.files import atomic_write

_CHECKPOINTS = ".checkpoints"


def check_vacant(out: Path | None, overwrite: bool) -> None:
    if out is not None and holds_model(out) and not overwrite:
        raise InputError(f"{out} already holds a model; pass --overwrite to replace it")


def scratch_folder(out: Path | None) -> Path | None:
    """Where the corpus is kept while it trains: on the output's disk, since the system's may be small or in memory."""
    nearest = next((path for path in ([out, *out.absolute().parents] if out else []) if path.is_dir()), None)
    return nearest if nearest and os.access(nearest, os.W_OK) else None


@contextmanager
def workspace(out: Path | None, identity: str, overwrite: bool) -> Iterator[Path | None]:
    """Yield the folder for checkpoints, and remove it once the run has ended well.

    `identity` sums up the data and settings. Checkpoints under another one are a different run's.
    """
    if out is None:
        yield None
        return
    check_vacant(out, overwrite)
    folder = out / _CHECKPOINTS
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / "lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"another run is training in {out}") from error
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from error
    with lock:
        mark = folder / "identity"
        if not mark.exists() or mark.read_text() != identity:
            stale = list(folder.glob("*.safetensors"))
            if stale and not overwrite:
                raise InputError(
                    f"{out} holds an unfinished run with other data or settings; pass --overwrite to start again"
                )
            for path in [*stale, folder / "tokenizer.json"]:
                path.unlink(missing_ok=True)
            with atomic_write(mark) as file:
                file.write(identity.encode())
        yield folder
    shutil.rmtree(folder)
