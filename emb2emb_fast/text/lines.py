"""The one place where a user's bytes become lines of text."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.files import PathLike


def describe(path: PathLike | None) -> str:
    return "standard input" if path is None else str(path)


def read_lines(path: PathLike | None, encoding: str, most: int, newline: str = "\n") -> Iterator[str]:
    """Stream a file's lines with their endings, or standard input's if `path` is None.

    A line of more than `most` characters is refused before it is held whole. `newline` is as for `open`.
    """
    name = describe(path)
    wrong_encoding = f"{name} is not {encoding} text; name its encoding with --encoding, such as cp1252 or utf-16"
    try:
        with ExitStack() as stack:
            binary: Any = sys.stdin.buffer if path is None else stack.enter_context(Path(path).open("rb"))
            if name.lower().endswith(".gz"):
                binary = stack.enter_context(gzip.open(binary))
            file = io.TextIOWrapper(binary, codecs.lookup(encoding).name, newline=newline)
            stack.callback(file.detach)
            for number, line in enumerate(iter(lambda: file.readline(most + 4), ""), 1):
                line = line.removeprefix("\ufeff")  # on any line, since joined files keep their marks
                if "\0" in line:
                    raise InputError(f"line {number} has a NUL character, so {wrong_encoding}")
                if len(line) > most + 2:
                    raise InputError(f"line {number} of {name} is longer than the limit of {most:,} characters")
                if line:
                    yield line
    except LookupError as error:
        raise InputError(f"--encoding names no text encoding: {encoding!r}") from error
    except UnicodeError as error:
        raise InputError(wrong_encoding) from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error
