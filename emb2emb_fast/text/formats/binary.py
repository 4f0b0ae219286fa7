"""Opening a Parquet file or a workbook."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.lines import describe, is_pipe, open_bytes

_BLOCK = 1 << 20


@contextmanager
def open_seekable(path: PathLike | None, most: float = float("inf")) -> Iterator[IO[bytes]]:
    """Both formats keep their index at the end, so a pipe is first copied to disk, up to just past `most` bytes."""
    with open_bytes(path) as file:
        if not is_pipe(path) and not describe(path).lower().endswith(".gz"):
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            while copy.tell() <= most and (block := file.read(_BLOCK)):
                copy.write(block)
            copy.seek(0)
            yield copy
