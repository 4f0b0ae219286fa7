"""Rewriting a file of any length, one batch at a time."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import asdict
from itertools import chain, tee
from typing import Any, NamedTuple

from tqdm import tqdm

from emb2emb_fast.errors import InputError
from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.files import PathLike, atomic_write
from emb2emb_fast.text.lines import describe
from emb2emb_fast.text.records import Record, read_records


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
    **settings: Any,
) -> Tally:
    """Rewrite a file, a list of texts or standard input into a UTF-8 file or standard output.

    Each record gives one record, in the input's format or as a JSON object. `output` appears only once it
    is whole, so it may be the input. `settings` are those of `Rewriter.rewrite`.
    """
    if input is None or isinstance(input, str) or hasattr(input, "__fspath__"):
        path: Any = input
        records = _not_empty(read_records(path, column, encoding, format), describe(path))
    else:
        records = (Record(text, str) for text in input)
    records, ahead = tee(records)
    results = rewriter.stream((record.text for record in ahead if record.text is not None), **settings)

    texts = failures = 0
    sys.stdout.flush()
    with nullcontext(sys.stdout.buffer) if output is None else atomic_write(output) as file:
        for record in tqdm(records, unit=" lines", disable=not progress, delay=2):
            result = None if record.text is None else next(results)
            if result is not None and result.sentences:
                texts, failures = texts + 1, failures + (not result.success)
            if not as_json:
                file.write(f"{record.render(result.text if result else '')}\n".encode(errors="backslashreplace"))
            elif result is not None:
                file.write(f"{_as_json(result)}\n".encode())
        if output is None:
            file.flush()
    return Tally(texts, failures)


def _not_empty(records: Iterator[Record], name: str) -> Iterator[Record]:
    if (first := next(records, None)) is None:
        raise InputError(f"{name} is empty")
    yield from chain([first], records)


def _as_json(result: Rewrite) -> str:
    fields = asdict(result)
    for sentence in fields["sentences"]:
        del sentence["sentences"]
    return json.dumps(fields)
