"""Writing files so that a crash or a full disk never leaves half of one in place of a good one."""

import glob
import gzip
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from emb2emb_fast.errors import InputError

PathLike = str | os.PathLike[str]

_MOST_LINKS = 40  # in a row, as Linux allows


def make_folder(path: PathLike) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from error
    return Path(path)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and take its place only once all is on disk. It keeps its permissions and links.

    A device, a pipe or an open descriptor such as /dev/stdout is written to as it stands. A name that ends in .gz
    is gzipped.
    """
    with _open_output(Path(path)) as file:
        if not str(path).lower().endswith(".gz"):
            yield file
            return
        with gzip.GzipFile("", "wb", fileobj=file) as zipped:
            yield cast(BinaryIO, zipped)


def remove_with_partials(path: Path) -> None:
    """Remove a file, and whatever a killed `atomic_write` of it has left."""
    for partial in path.parent.glob(_partial_name(glob.escape(path.name), "[0-9a-f]" * 8)):
        partial.unlink()
    path.unlink(missing_ok=True)


def _partial_name(name: str, tag: str) -> str:
    return f".{name[:48]}.{tag}.partial"


def _open_output(path: Path) -> AbstractContextManager[BinaryIO]:
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    try:
        descriptor = _descriptor(path)
        if descriptor is not None:  # opening it again by name would empty a file that the shell appends to
            return os.fdopen(os.dup(descriptor), "wb")
        if path.exists() and not path.is_file():
            return path.open("wb")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return _replacing(path)


def _descriptor(path: Path) -> int | None:
    """Which of this process's open files the path names, as /dev/stdout names 1."""
    descriptors = Path("/dev/fd").resolve()
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() == descriptors:
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise InputError(f"cannot write {path}: its links form a loop")


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    target = path.resolve()
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    partial = target.with_name(_partial_name(target.name, secrets.token_hex(4)))
    try:
        file = partial.open("xb")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    try:
        with file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        hard_linked = target.exists() and target.stat().st_nlink > 1
        if not hard_linked:
            partial.replace(target)
            return
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    # Replacing it would part it from its other names. If the copy fails, the whole output stays beside it.
    try:
        shutil.copyfile(partial, target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; the whole output is in {partial}") from error
    partial.unlink()
