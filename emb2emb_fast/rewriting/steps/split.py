"""Split: each text into passages, and the texts into batches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from emb2emb_fast.rewriting.targets import Targets, Task
from emb2emb_fast.text.invisible import Visible, visible_text
from emb2emb_fast.text.passages import Passage, Reader

BATCH = 512  # passages

_Item = TypeVar("_Item")


class Document(NamedTuple):
    source: str
    visible: Visible  # the text that its passages lie in
    passages: list[Passage]
    targets: Targets | None


def split(text: str, targets: Targets | None, reader: Reader) -> Document:
    """A text with None for its targets has no passages."""
    visible = visible_text(text, reader.known)
    return Document(text, visible, [] if targets is None else reader.passages(visible.text), targets)


def split_in_batches(tasks: Iterable[Task], reader: Reader) -> Iterator[list[Document]]:
    batch: list[Document] = []
    size = 0
    for text, targets in tasks:
        batch.append(split(text, targets, reader))
        size += max(len(batch[-1].passages), 1)
        if size >= BATCH:
            yield batch
            batch, size = [], 0
    yield batch


def in_groups(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    """One long text can overfill a batch."""
    return (items[at : at + BATCH] for at in range(0, len(items), BATCH))
