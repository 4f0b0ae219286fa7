"""Arrays and texts in nameless scratch files, mapped into memory, so that a corpus may exceed it."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor


def mapped(chunks: Iterable[bytes | memoryview], dtype: type, folder: Path | None) -> Tensor:
    """The chunks joined into one flat tensor. Its file has no name, and vanishes with it."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.writelines(chunks)
        file.flush()
        return torch.from_numpy(np.memmap(file, dtype, "r+") if file.tell() else np.empty(0, dtype))


class TextStore:
    def __init__(self, texts: Iterable[str], folder: Path | None) -> None:
        self.folder, self._ends = folder, array("q", [0])
        self._bytes = mapped(map(self._note, texts), np.uint8, folder)

    def _note(self, text: str) -> bytes:
        self._ends.append(self._ends[-1] + len(encoded := text.encode()))
        return encoded

    @cached_property
    def _view(self) -> memoryview:
        return self._bytes.numpy().data

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> str:
        return str(self._view[self._ends[number] : self._ends[number + 1]], "utf-8")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))
