"""Rewriting a file of any length, one batch at a time."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from itertools import chain
from typing import Any, NamedTuple

from tqdm import tqdm

from emb2emb_fast.errors import InputError
from emb2emb_fast.ranks import joined
from emb2emb_fast.rewriting.documents import BATCH
from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.files import PathLike, atomic_write
from emb2emb_fast.text.lines import describe
from emb2emb_fast.text.records import Record, read_records

_CHUNK_CHARACTERS = 200_000


class Tally(NamedTuple):
    texts: int  # that were not blank
    failures: int


def rewrite_file(
    rewriter: Rewriter,
    input: PathLike | Iterable[str] | None = None,
    output: PathLike | None = None,
    *,
    column: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    as_json: bool = False,
    progress: bool = False,
    distributed: bool = False,
    **settings: Any,
) -> Tally:
    """Rewrite a file, a list of texts or standard input into a UTF-8 file or standard output.

    Each record gives one record, in the input's format or as a JSON object. `output` appears only once it
    is whole, so it may be the input. `settings` are those of `Rewriter.rewrite`. If `distributed`, the
    processes of a torchrun job share the work, and the first one writes and counts.
    """
    rewriter.stream((), **settings)  # a wrong setting is refused before any input is awaited
    if input is None and distributed:
        raise InputError("under torchrun every process reads the input, so it must be a file")
    if input is None or isinstance(input, str) or hasattr(input, "__fspath__"):
        path: Any = input
        records = _not_empty(read_records(path, column, encoding, format), describe(path))
    else:
        records = (Record(text, str) for text in input)

    texts = failures = 0
    sys.stdout.flush()
    with (
        joined(distributed, rewriter.autoencoder.device) as ranks,
        atomic_write(output) if output is not None and ranks.leads else nullcontext(sys.stdout.buffer) as file,
        tqdm(unit=" lines", disable=not (progress and ranks.leads), delay=2) as bar,
    ):
        # The processes take the chunks in turn. One process makes the same chunks, and so the same text.
        while chunks := [chunk for _ in range(ranks.count) if (chunk := _next_chunk(records))]:
            own = chunks[ranks.rank] if ranks.rank < len(chunks) else []
            for content, tally in ranks.gather(_rewrite_chunk(rewriter, own, as_json, settings)):
                file.write(content)
                texts, failures = texts + tally.texts, failures + tally.failures
            file.flush()
            bar.update(sum(map(len, chunks)))
    return Tally(texts, failures)


def _next_chunk(records: Iterator[Record]) -> list[Record]:
    chunk, characters = [], 0
    for record in records:
        chunk.append(record)
        if len(chunk) == BATCH or (characters := characters + len(record.text or "")) > _CHUNK_CHARACTERS:
            break
    return chunk


def _rewrite_chunk(rewriter: Rewriter, chunk: list[Record], as_json: bool, settings: Any) -> tuple[bytes, Tally]:
    results = rewriter.search([record.text for record in chunk if record.text is not None], **settings)
    if as_json:
        lines = [_as_json(result) for result in results]
    else:
        texts = (result.text for result in results)
        lines = [record.render("" if record.text is None else next(texts)) for record in chunk]
    outcomes = [result.success for result in results if result.sentences]
    return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"), Tally(
        len(outcomes), outcomes.count(False)
    )


def _not_empty(records: Iterator[Record], name: str) -> Iterator[Record]:
    if (first := next(records, None)) is None:
        raise InputError(f"{name} is empty")
    yield from chain([first], records)


def _as_json(result: Rewrite) -> str:
    fields = asdict(result)
    for sentence in fields["sentences"]:
        del sentence["sentences"]
    return json.dumps(fields)
