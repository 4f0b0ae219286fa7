"""One text a line."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.formats.source import Added, Request, Row, Source, Write, write_text
from emb2emb_fast.text.limits import MAX_CHARACTERS
from emb2emb_fast.text.names import DEFAULT_COLUMN


class Lines(Source[None]):
    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        self.columns = [DEFAULT_COLUMN]
        self.text_at = 0

    def rows(self, needed: Sequence[str] = (), flag: str = "") -> Iterator[Row[None]]:
        if needed:
            raise InputError(
                f"{self.name} is plain text, and has no column {needed[0]!r} for {flag};"
                " give a table, or name its --format"
            )
        return super().rows()

    @contextmanager
    def editor(self, file: BinaryIO, added: Added) -> Iterator[Write]:
        yield lambda row, text, cells: write_text(file, text + "\n")

    def _read(self) -> Iterator[Row[None]]:
        number = 0
        for number, line in enumerate(self._lines(MAX_CHARACTERS), 1):
            text = line.rstrip("\r\n")
            if number == 1 and "\r" in text and not line.endswith("\n"):
                raise InputError(f"{self.name} ends its lines with carriage returns alone; save it with LF or CRLF")
            yield Row(text, number, None)
        if not number:
            raise InputError(f"{self.name} is empty")

    def _cell(self, row: Row[None], at: int) -> str:
        return row.text


class Texts(Lines):
    """Texts that are in memory already."""

    unit = "item"

    def __init__(self, texts: Iterable[str]) -> None:
        super().__init__(Request(None, format="text"), ExitStack())
        self.name = "the input"
        self._texts = texts

    def _read(self) -> Iterator[Row[None]]:
        return (Row(text, number, None) for number, text in enumerate(self._texts))
