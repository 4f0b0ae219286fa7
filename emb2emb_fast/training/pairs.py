"""Pairs whose targets may name their style, and a reader's verdicts on rewrites."""

import os
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.config import VERDICTS
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.frames import Frame, read_frame
from emb2emb_fast.text.limits import checked_texts, column_names, column_values, filled_length, is_missing
from emb2emb_fast.text.names import fold
from emb2emb_fast.text.records import read_table
from emb2emb_fast.text.styles import check_style_names, find_style

_LEAST_PAIRS = 4


class Pair(NamedTuple):
    """Equal sides say that the text needs no edit for that style."""

    source: str
    target: str
    style: int = 0  # the target's


class Judgment(NamedTuple):
    source: str
    rewrite: str
    style: int  # that was aimed for
    verdict: int  # its place in VERDICTS


def read_pairs(columns: Sequence[Iterable[str]], known_styles: Sequence[str] = ()) -> tuple[list[Pair], list[str]]:
    """The pairs in (sources, targets) or (sources, targets, styles), and the styles' names. Blank ones are left out."""
    if not isinstance(columns, Sequence) or len(columns) not in (2, 3):
        raise InputError("pairs must be two lists of texts, the sources and their targets, and perhaps their styles")
    readers = [
        checked_texts(columns[0], "the sources", missing_as_blank=True),
        checked_texts(columns[1], "the targets", missing_as_blank=True),
        *(map(_name, column_values(column, "the styles")) for column in columns[2:]),
    ]
    rows = list(zip_longest(*readers))  # in step, since they may share one file
    del rows[filled_length(["".join(cell or "" for cell in row) for row in rows]) :]
    counts = [sum(row[at] is not None for row in rows) for at in range(len(columns))]
    for name, count in zip(("targets", "styles"), counts[1:], strict=False):
        if count != counts[0]:
            raise InputError(f"there are {counts[0]:,} sources but {count:,} {name}; they must pair line for line")

    usable = {number: row for number, row in enumerate(rows, 1) if row[0].strip() and row[1].strip()}
    if len(usable) < _LEAST_PAIRS:
        raise InputError(f"there are {len(usable)} usable pair(s); training needs at least {_LEAST_PAIRS}")
    if len(columns) == 2:
        return [Pair(source.strip(), target.strip()) for source, target in usable.values()], []
    if blank := [number for number, row in usable.items() if not row[2]]:
        raise InputError(f"pair {blank[0]} names no style")
    spellings = {fold(row[2]): row[2] for row in reversed(usable.values())}
    styles = list(known_styles) or sorted(spellings.values())
    check_style_names(styles)
    numbers = {form: find_style(name, styles) for form, name in spellings.items()}
    return [Pair(row[0].strip(), row[1].strip(), numbers[fold(row[2])]) for row in usable.values()], styles


def read_judgments(readings: PathLike | Frame, styles: Sequence[str]) -> list[Judgment]:
    """From a table with the columns source, rewrite and verdict, and if there are styles, style."""
    others = ["rewrite", "verdict", *(["style"] if styles else [])]
    if isinstance(readings, str | os.PathLike):
        rows = read_table(readings, others, "source")
    elif column_names(readings) is None:
        raise InputError(f"readings must be a file or a data frame, with the columns source, {', '.join(others)}")
    else:
        rows = read_frame(readings, "source", others, "readings")

    judgments = []
    for number, (source, cells) in enumerate(rows, 1):
        verdict = _name(cells["verdict"]).lower()
        if not verdict:  # nobody has read it yet
            continue
        try:
            if verdict not in VERDICTS:
                raise InputError(f"unknown verdict {verdict!r}; choose from {', '.join(VERDICTS)}")
            style = find_style(_name(cells["style"]), styles) if styles else 0
        except InputError as error:
            raise InputError(f"row {number} of the readings: {error}") from error
        judgments.append(Judgment(_name(source), _name(cells["rewrite"]), style, VERDICTS.index(verdict)))
    if not judgments:
        raise InputError("no row of the readings has a verdict")
    return judgments


def _name(cell: object) -> str:
    return "" if is_missing(cell) else str(cell).strip()
