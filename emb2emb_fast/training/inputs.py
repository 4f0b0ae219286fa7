"""The forms in which `train` takes a table or pairs, reduced to the two that `Examples` reads."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.formats.source import Request
from emb2emb_fast.text.frames import read_frame
from emb2emb_fast.text.limits import column_names
from emb2emb_fast.text.records import read_records
from emb2emb_fast.training.examples import Table

Pairs = Sequence[Iterable[str]]


def table_and_pairs(
    table: Any, pairs: Any, labels: str | Sequence[str] | None, column: str | None
) -> tuple[Table | None, Pairs | None]:
    """Of a `table` with columns, `labels` or `pairs` names those to learn from. A file may come as a `Request`."""
    if isinstance(table, str | os.PathLike):
        table = Request(table)
    if not isinstance(table, Request) and column_names(table) is None:
        if labels is not None or column is not None:
            raise InputError("labels and column name the columns of a table, which must be a data frame or a file")
        if (names := column_names(pairs)) is None:
            return table, pairs
        if len(names) != 2:
            raise InputError(
                "to take pairs from a table, name its two columns: train(table=data, pairs=(SOURCE, TARGET))"
            )
        return None, [pairs[name] for name in names]

    are_names = isinstance(pairs, list | tuple) and len(pairs) in (2, 3) and all(isinstance(one, str) for one in pairs)
    if labels is not None and not are_names:
        return _read(table, column, [labels] if isinstance(labels, str) else list(labels), "labels"), pairs
    if not are_names or labels is not None or column is not None:
        raise InputError(
            "name the table's columns: train(table=data, labels=[LABEL]), or train(table=data, pairs=(SOURCE, TARGET))"
        )
    source, *others = pairs
    first, *rest = tee(_read(table, source, others, "pairs"), len(pairs))  # they are read in step, so it holds one row
    return None, [(text for text, _ in first), *map(_cells, rest, others)]


def _cells(rows: Iterator[tuple[Any, dict[str, Any]]], name: str) -> Iterator[Any]:
    return (cells[name] for _, cells in rows)


def _read(table: Any, column: str | None, others: list[str], argument: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    if not isinstance(table, Request):
        return read_frame(table, column, others, argument)
    request = table if column is None else replace(table, column=column)
    return read_records(request, others, "--label" if argument == "labels" else "--pairs")
