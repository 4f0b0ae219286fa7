"""The one place where a user's bytes become text."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.files import PathLike

_PIPE_BYTES = 1 << 16
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # a byte that does not decode becomes one of these surrogates


def describe(path: PathLike | None) -> str:
    return "standard input" if path is None else str(path)


def is_pipe(path: PathLike | None) -> bool:
    """Whether reading it may have to wait for a writer."""
    return not (sys.stdin.buffer.seekable() if path is None else Path(path).is_file())


class _Pipe(io.RawIOBase):
    """Calls `before_wait` whenever all that has come so far is used up."""

    def __init__(self, pipe: io.BufferedIOBase, before_wait: Callable[[], None]) -> None:
        self._pipe = pipe
        self._before_wait = before_wait
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._before_wait()
            self._unread = memoryview(self._pipe.read1(_PIPE_BYTES))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size


@contextmanager
def open_bytes(path: PathLike | None, before_wait: Callable[[], None] | None = None) -> Iterator[BinaryIO]:
    """A file, or standard input if `path` is None. A name that ends in .gz is unzipped."""
    name = describe(path)
    with ExitStack() as stack:
        try:
            file: Any = sys.stdin.buffer if path is None else stack.enter_context(Path(path).open("rb"))
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from error
        if before_wait and is_pipe(path):
            file = io.BufferedReader(_Pipe(file, before_wait))
        if name.lower().endswith(".gz"):
            file = stack.enter_context(gzip.open(file))
        try:
            yield file
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {name}: {error}") from error


def read_lines(
    path: PathLike | None,
    encoding: str,
    most: int,
    newline: str = "\n",
    before_wait: Callable[[], None] | None = None,
) -> Iterator[str]:
    """Stream a file's lines with their endings.

    A line of more than `most` characters is refused before it is held whole. `newline` is as for `open`.
    """
    name = describe(path)
    with _open_text(path, encoding, newline, before_wait) as file:
        for number, line in enumerate(iter(lambda: file.readline(most + 4), ""), 1):
            line = line.removeprefix("\ufeff")  # on any line, since joined files keep their marks
            _check_decoded(line, number, name, encoding)
            if len(line) > most + 2:
                raise InputError(f"line {number} of {name} is longer than the limit of {most:,} characters")
            if line:
                yield line


def read_start(path: PathLike | None, encoding: str, characters: int) -> str:
    """A file's first `characters`, or all of a shorter one."""
    with _open_text(path, encoding, "\n") as file:
        content = file.read(characters + 1).removeprefix("\ufeff")[:characters]
    _check_decoded(content, 1, describe(path), encoding)
    return content


@contextmanager
def _open_text(
    path: PathLike | None, encoding: str, newline: str, before_wait: Callable[[], None] | None = None
) -> Iterator[TextIO]:
    with open_bytes(path, before_wait) as binary:
        try:
            file = io.TextIOWrapper(binary, codecs.lookup(encoding).name, "surrogateescape", newline)
        except LookupError as error:
            raise InputError(f"--encoding names no text encoding: {encoding!r}") from error
        try:
            yield file
        except UnicodeError as error:
            raise _wrong_encoding(describe(path), encoding) from error
        finally:
            file.detach()


def _check_decoded(text: str, first_line: int, name: str, encoding: str) -> None:
    if ("\0" in text or not text.isascii()) and (fault := _NOT_TEXT.search(text)):
        number = first_line + text.count("\n", 0, fault.start())
        cause = " has a NUL character, so it" if fault[0] == "\0" else ""
        raise _wrong_encoding(f"line {number} of {name}{cause}", encoding)


def _wrong_encoding(where: str, encoding: str) -> InputError:
    return InputError(f"{where} is not {encoding} text; name its encoding with --encoding, such as cp1252 or utf-16")
