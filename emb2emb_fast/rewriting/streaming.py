"""Rewriting a file of any length, one batch at a time."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tqdm import tqdm

from emb2emb_fast.errors import InputError
from emb2emb_fast.ranks import Ranks, joined
from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.rewriting.steps.split import BATCH
from emb2emb_fast.rewriting.targets import is_no_target
from emb2emb_fast.text.files import PathLike, atomic_write
from emb2emb_fast.text.formats import registry
from emb2emb_fast.text.formats.conversion import json_writer
from emb2emb_fast.text.formats.plain import Texts
from emb2emb_fast.text.formats.source import Request, Row, Source
from emb2emb_fast.text.limits import checked_texts
from emb2emb_fast.text.names import matches

_CHUNK_CHARACTERS = 200_000

Emit = Callable[[Row, Rewrite], None]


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
    sheet: str | None = None,
    to_each: str | None = None,
    into: str | None = None,
    output_format: str | None = None,
    as_json: bool = False,
    progress: bool = False,
    distributed: bool = False,
    **settings: Any,
) -> Tally:
    """Rewrite a file, a list of texts or standard input. Each record gives one, in which only the text has changed.

    Args:
        rewriter: The model.
        input: A file's path, a list of texts, or None for standard input.
        output: A path, or None for standard output. It appears only once it is whole, so it may be the input.
        column: The text's column or key; by default "text", or the only one.
        encoding: Of the input. Output is always UTF-8.
        format: Of the input: "text", "csv", "tsv", "jsonl", "json", "parquet" or "xlsx". By default its suffix says.
        sheet: Of a workbook; by default the one that has the text column.
        to_each: The column that holds each row's target.
        into: Keep the text, and add three columns: this one, and the same name with "_success" and "_confidence".
            With `n`, each alternative adds three more, from NAME_2 on.
        output_format: By default the one that the output's name says, or else the input's.
        as_json: Write each text's `Rewrite` as a line of JSON, in place of the records.
        progress: Show a bar on standard error.
        distributed: The processes of a torchrun job share the work, and the first one writes and counts.
        settings: Those of `Rewriter.stream`, such as `to`.

    Returns:
        The number of `texts` that were not blank, and of `failures` among them.

    Example:
        >>> ef.rewrite_file(ef.Rewriter.load(), ["The soup was terrible."], "new.csv", to="positive", into="new")
        Tally(texts=1, failures=0)
    """
    for name in "keep", "ban":
        if isinstance(settings.get(name), Iterator):  # every batch reads them again
            settings[name] = list(settings[name])
    rewriter.stream((), to_each=None if to_each is None else (), **settings)  # refused before any input is awaited
    if not isinstance(to_each, str | None):
        raise InputError("for a file, to_each is the name of the column that holds the targets")
    if input is None and distributed:
        raise InputError("under torchrun every process reads the input, so it must be a file")
    if into is not None and (as_json or not into.strip()):
        raise InputError("--into needs a name for the new column, and cannot go with --json")
    n = settings.get("n") or 1
    if n > 1 and into is None and not as_json:
        raise InputError("a record has room for one rewrite; for more, give --json or --into")
    listed = not (input is None or isinstance(input, str | os.PathLike))
    if listed and (column, format, sheet) != (None, None, None):
        raise InputError("--column, --format and --sheet describe an input file, and cannot apply to a list of texts")

    keep_missing = settings.pop("missing", None) == "keep"
    sys.stdout.flush()
    with ExitStack() as stack:
        ranks = stack.enter_context(joined(distributed, rewriter.autoencoder.device))
        job = _Job(rewriter, ranks, to_each, settings)
        given: Any = input
        request = Request(
            None if listed else given, column, encoding, format, sheet, None if distributed else job.flush
        )
        output_format = _output_format(request, output, output_format, as_json, into)
        if listed:
            source: Source = Texts(checked_texts(given, missing_as_blank=keep_missing))
        else:
            source = stack.enter_context(registry.open_source(request))
        rows = source.rows([] if to_each is None else [to_each], "--to-each")
        if ranks.leads:
            file = sys.stdout.buffer if output is None else stack.enter_context(atomic_write(output))
            if output_format in registry.BINARY and file.isatty():
                raise InputError(f"a terminal cannot show {output_format}; give --output, or --output-format csv")
            writer = _results(file, output_format) if as_json else _records(source, file, output_format, into, n)
            job.deliver_to(file, stack.enter_context(writer))
        for row in stack.enter_context(tqdm(rows, unit=" rows", disable=not (progress and ranks.leads), delay=2)):
            job.add(source, row)
        job.flush()
    sys.stdout.flush()
    if job.untargeted and ranks.leads:
        warnings.warn(f"{job.untargeted:,} text(s) have no target in {to_each!r}, and stay as they are", stacklevel=2)
    return Tally(job.texts, job.failures)


class _Job:
    """Rows on their way through the rewriter, in chunks that the processes take in turn."""

    def __init__(self, rewriter: Rewriter, ranks: Ranks, to_each: str | None, settings: dict[str, Any]) -> None:
        self.texts = self.failures = self.untargeted = 0
        self._rewriter = rewriter
        self._ranks = ranks
        self._to_each = to_each
        self._settings = settings
        self._chunks: list[list[tuple[Row, Any]]] = [[]]  # rows with their targets; the last chunk is being filled
        self._characters = 0  # in that one
        self._output: tuple[BinaryIO, Emit] | None = None

    def deliver_to(self, file: BinaryIO, emit: Emit) -> None:
        self._output = file, emit

    def add(self, source: Source, row: Row) -> None:
        self._chunks[-1].append((row, self._target(source, row)))
        self._characters += len(row.text)
        if len(self._chunks[-1]) < BATCH and self._characters <= _CHUNK_CHARACTERS:
            return
        if len(self._chunks) == self._ranks.count:
            self.flush()
        else:
            self._chunks.append([])
            self._characters = 0

    def flush(self) -> None:
        """Answer every row so far."""
        chunks, self._chunks, self._characters = self._chunks, [[]], 0
        own = chunks[self._ranks.rank] if self._ranks.rank < len(chunks) else []
        targets = None if self._to_each is None else [target for _, target in own]
        results = self._rewriter.search([row.text for row, _ in own], to_each=targets, missing="keep", **self._settings)
        gathered = self._ranks.gather(results)
        if self._output is None:
            return
        file, emit = self._output
        for chunk, results in zip(chunks, gathered, strict=False):
            for (row, _), result in zip(chunk, results, strict=True):
                emit(row, result)
                self.texts += bool(result.sentences)
                self.failures += bool(result.sentences) and not result.success
        file.flush()

    def _target(self, source: Source, row: Row) -> Any:
        if self._to_each is None or not row.text.strip():
            return None
        target = source.cell(row, self._to_each)
        if is_no_target(target):
            self.untargeted += 1
            return None
        try:
            self._rewriter.stream((), target)
        except InputError as error:
            raise InputError(f"{source.place(row.number)}: {error}") from error
        return target


def _output_format(
    request: Request, output: PathLike | None, given: str | None, as_json: bool, into: str | None
) -> str:
    own = registry.named_format(request.path, request.format) or "text"
    # --format overrules the input's suffix, and so that of an output which is named alike, or which is a mere .txt.
    overruled = request.format is not None and registry.suffix(output) in (registry.suffix(request.path), ".txt")
    named = registry.named_format(None if overruled else output, given)
    if as_json and named not in (None, "text", "jsonl", "json"):
        raise InputError(f"--json writes JSON Lines, not {named}; for new columns in a table, use --into")
    chosen = named or own
    if as_json:
        chosen = "json" if given == "json" else "jsonl"
    if into is not None and chosen == "text":
        raise InputError("plain text has no columns for --into; give --output a table's name, or an --output-format")
    in_place = request.path is not None and output is not None and _same_file(request.path, output)
    if in_place and own != "text" and (as_json or chosen == "text"):
        raise InputError(f"{output} is the input, and would lose its other columns; choose another --output")
    return chosen


def _same_file(first: PathLike, second: PathLike) -> bool:
    return Path(first).exists() and Path(second).exists() and Path(first).samefile(second)


@contextmanager
def _records(source: Source, file: BinaryIO, format: str, into: str | None, n: int) -> Iterator[Emit]:
    """Write each record with its rewrite: in the text's place, or in new columns."""
    added: dict[str, type] = {}
    for name in () if into is None else [into, *(f"{into}_{rank}" for rank in range(2, n + 1))]:
        added |= {name: str, f"{name}_success": bool, f"{name}_confidence": float}
    checked = 0

    def check_names() -> None:
        """JSON objects may bring new keys at any time."""
        nonlocal checked
        for name in added:
            if matches(name, source.columns[checked:]):
                raise InputError(f"{source.name} already has a column {name!r}; give --into another name")
        checked = len(source.columns)

    def emit(row: Row, result: Rewrite) -> None:
        if not added:
            write(row, result.text, {})
            return
        check_names()
        versions = (result, *result.alternatives) if result.sentences else ()
        cells = [cell for own in versions for cell in (own.text, own.success, round(own.confidence, 6))]
        write(row, row.text, dict(zip(added, cells, strict=False)))

    check_names()
    with registry.open_writer(source, file, format, added) as write:
        yield emit


@contextmanager
def _results(file: BinaryIO, format: str) -> Iterator[Emit]:
    """Write each result as a JSON object."""
    with json_writer(file, array=format == "json") as write:
        yield lambda row, result: write(_as_json(result))


def _as_json(result: Rewrite) -> str:
    sentences = [_fields(sentence) for sentence in result.sentences]
    alternatives = [_fields(alternative) for alternative in result.alternatives]
    return json.dumps(_fields(result) | {"sentences": sentences, "alternatives": alternatives})


def _fields(result: Rewrite) -> dict[str, object]:
    names = "source", "text", "success", "confidence", "quality", "reason", "edits"
    return {name: getattr(result, name) for name in names}
