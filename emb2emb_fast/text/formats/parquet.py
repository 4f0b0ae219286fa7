"""Parquet, a batch at a time. The other columns never leave Arrow, so they keep their types and values."""

import datetime
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import IO, Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.formats.binary import open_seekable
from emb2emb_fast.text.formats.source import Added, Request, Row, Source, Write
from emb2emb_fast.text.formats.values import as_text
from emb2emb_fast.text.names import find_text_column

_BATCH_ROWS = 1024
_GROUP_ROWS, _GROUP_BYTES = 16 * _BATCH_ROWS, 32 << 20  # a row group is held whole before it is written
_BUFFER_BYTES = 1 << 18

_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    datetime.datetime: pa.timestamp("us"),
    datetime.date: pa.date32(),
    datetime.time: pa.time64("us"),
    datetime.timedelta: pa.duration("us"),
}
_CODECS = {"UNCOMPRESSED": "none", "GZIP": "gzip", "BROTLI": "brotli", "ZSTD": "zstd", "LZ4": "lz4"}


class Batch:
    """A column becomes Python's values only once it is asked for."""

    def __init__(self, arrow: pa.RecordBatch) -> None:
        self.arrow = arrow
        self._values: dict[int, list[Any]] = {}

    def values(self, column: int) -> list[Any]:
        if column not in self._values:
            self._values[column] = self.arrow.column(column).to_pylist()
        return self._values[column]


class Place(NamedTuple):
    batch: Batch
    row: int


class Parquet(Source[Place]):
    unit = "row"

    def __init__(self, request: Request, stack: ExitStack) -> None:
        super().__init__(request, stack)
        file = stack.enter_context(open_seekable(request.path))
        with self._reading():
            self._file = _open(file)
            self._schema = self._file.schema_arrow
        self.columns = self._schema.names
        self.text_at = find_text_column(request.column, self.columns, self.name)
        kind = self._schema.field(self.text_at).type
        if str(_plain_type(kind)) not in ("string", "large_string", "string_view", "null"):
            raise InputError(f"the column {self.columns[self.text_at]!r} of {self.name} holds {kind}, not strings")

    @contextmanager
    def editor(self, file: BinaryIO, added: Added) -> Iterator[Write]:
        schema = self._schema
        field = schema.field(self.text_at)
        if pa.types.is_dictionary(field.type) and not added:  # there may be more different texts than before
            index = field.type.index_type if field.type.index_type.bit_width >= 16 else pa.int32()
            field = field.with_type(pa.dictionary(index, field.type.value_type, field.type.ordered))
            schema = schema.set(self.text_at, field)
        for name, kind in added.items():
            schema = schema.append(pa.field(name, _TYPES.get(kind, pa.string())))
        pending: list[tuple[str | None, Mapping[str, Any]]] = []

        def write(row: Row[Place], text: str, cells: Mapping[str, Any]) -> None:
            batch = row.data.batch
            pending.append((self._cell(row, self.text_at) if text == row.text else text, cells))
            if len(pending) < batch.arrow.num_rows:
                return
            columns = batch.arrow.columns
            if not added:
                columns[self.text_at] = pa.array([text for text, _ in pending], field.type)
            columns += [pa.array([cells.get(name) for _, cells in pending], schema.field(name).type) for name in added]
            groups.add(pa.RecordBatch.from_arrays(columns, schema=schema))
            pending.clear()

        with pq.ParquetWriter(file, schema, compression=self._codec()) as writer:
            groups = _RowGroups(writer)
            yield write
            groups.flush()

    def _read(self) -> Iterator[Row[Place]]:
        number = 0
        with self._reading():
            for arrow in self._file.iter_batches(_BATCH_ROWS, use_threads=False):
                batch = Batch(arrow)
                for at, text in enumerate(batch.values(self.text_at)):
                    number += 1
                    yield Row(text or "", number, Place(batch, at))

    def _cell(self, row: Row[Place], at: int) -> Any:
        try:
            return row.data.batch.values(at)[row.data.row]
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"the column {self.columns[at]!r} of {self.name} can stay only in Parquet: {error}"
            ) from error

    def _codec(self) -> str:
        metadata = self._file.metadata
        return _CODECS.get(metadata.row_group(0).column(0).compression if metadata.num_row_groups else "", "snappy")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"cannot read {self.name} as Parquet: {str(error).splitlines()[0][:160]}") from error


class _RowGroups:
    """Gathers small batches into row groups of a useful size."""

    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._batches: list[pa.RecordBatch] = []

    def add(self, batch: pa.RecordBatch) -> None:
        self._batches.append(batch)
        rows = sum(held.num_rows for held in self._batches)
        if rows >= _GROUP_ROWS or sum(held.nbytes for held in self._batches) >= _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._batches:
            self._writer.write_table(pa.Table.from_batches(self._batches))
            self._batches.clear()


def write_new(file: BinaryIO, kinds: Mapping[str, type], rows: Iterable[Mapping[str, Any]]) -> None:
    """A column of a kind that Parquet lacks is written as text."""
    schema = pa.schema({name: _TYPES.get(kind, pa.string()) for name, kind in kinds.items()})
    rows = iter(rows)
    with pq.ParquetWriter(file, schema) as writer:
        groups = _RowGroups(writer)
        while batch := list(islice(rows, _BATCH_ROWS)):
            columns = []
            for name, kind in kinds.items():
                cells = [row.get(name) for row in batch]
                if kind not in _TYPES:
                    cells = [
                        None if cell is None else as_text(cell).encode(errors="backslashreplace") for cell in cells
                    ]
                columns.append(pa.array(cells, schema.field(name).type))
            groups.add(pa.RecordBatch.from_arrays(columns, schema=schema))
        groups.flush()


def _open(file: IO[bytes]) -> pq.ParquetFile:
    """Spark's 96-bit timestamps are read as nanoseconds, which overflow without a word outside 1677 to 2262."""
    settings = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False}
    coarse = pq.ParquetFile(file, coerce_int96_timestamp_unit="us", **settings)
    stamps = [column.path for column in coarse.schema if column.physical_type == "INT96"]
    stamps = [name for name in stamps if name in coarse.schema_arrow.names]
    for batch in coarse.iter_batches(_GROUP_ROWS, columns=stamps) if stamps else ():
        try:
            for column in batch.columns:
                column.cast(pa.timestamp("ns", column.type.tz))
        except pa.ArrowInvalid:
            return coarse
    return pq.ParquetFile(file, **settings)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind
