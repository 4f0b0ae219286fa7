"""What a teacher has written so far: its pairs, in a table for the user, and the run's place among its checkpoints."""

import csv
import io
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import msgspec

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.files import atomic_write
from emb2emb_fast.text.formats.values import is_formula
from emb2emb_fast.text.records import read_table
from emb2emb_fast.training.teacher.prompts import Example
from emb2emb_fast.training.workspace import TEACHER


class Progress(msgspec.Struct):
    table_number: int = 1
    batches: int = 0
    kept: int = 0
    refused: dict[str, int] = {}  # by reason
    seconds: float = 0.0  # on the run's clock
    trained_on: str | None = None  # the digest of the pairs, once the teacher has finished

    @property
    def asked(self) -> int:
        return self.kept + sum(self.refused.values())

    def __str__(self) -> str:
        reasons = sorted(self.refused.items(), key=lambda item: -item[1])
        others = "; ".join(f"{reason}: {number:,}" for reason, number in reasons)
        return f"kept {self.kept:,} of the teacher's {self.asked:,} rewrites" + (others and f" ({others})")


class Ledger:
    """`checkpoints` lies in the output folder. Without one, nothing is saved."""

    def __init__(self, checkpoints: Path | None) -> None:
        self.progress = Progress()
        self.table: Path | None = None
        self._pairs: dict[Example, None] = {}
        self._place = checkpoints and checkpoints / TEACHER
        if self._place is None:
            return
        out = self._place.parent.parent
        if self._place.exists():
            self.progress = _read_progress(self._place)
        else:  # an earlier run's table may have cost hours, or been mended
            self.progress.table_number = next(number for number in count(1) if not _table(out, number).exists())
        self.table = _table(out, self.progress.table_number)
        if self.progress.kept:
            if not self.table.exists():
                raise InputError(f"{self.table} is missing; put it back, or remove {self._place} to start again")
            self.add(_read_pairs(self.table))

    @property
    def pairs(self) -> list[Example]:
        return list(self._pairs)

    def add(self, pairs: Iterable[Example]) -> None:
        self._pairs |= dict.fromkeys(pairs)

    def save(self) -> None:
        """The table comes first. After a kill between the two, some batches are asked again, and none is lost."""
        if self.table is not None and self._pairs:
            text = io.StringIO()
            csv.writer(text).writerows([Example._fields, *(map(_guarded, pair) for pair in self._pairs)])
            with atomic_write(self.table) as file:
                file.write(text.getvalue().encode("utf-8-sig"))  # Excel takes no other UTF-8 for what it is
        self.save_progress()

    def save_progress(self) -> None:
        if self._place is not None:
            with atomic_write(self._place) as file:
                file.write(msgspec.json.encode(self.progress))

    def give_up(self) -> None:
        """The next run starts anew, since its teacher may be a mended function that looks the same. The table stays."""
        if self._place is not None:
            self._place.unlink(missing_ok=True)


def _table(out: Path, number: int) -> Path:
    return out / ("teacher-pairs.csv" if number == 1 else f"teacher-pairs-{number}.csv")


def _read_progress(path: Path) -> Progress:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Progress)
    except msgspec.DecodeError as error:
        raise InputError(f"the checkpoint {path} is damaged; remove it to start again") from error


def _read_pairs(table: Path) -> list[Example]:
    rows = read_table(table, ["target", "style"], "source")
    pairs = [Example(*map(_unguarded, (source, cells["target"], cells["style"]))) for source, cells in rows]
    return [pair for pair in pairs if pair.source and pair.target]


def _guarded(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from computing it."""
    return f"'{cell}" if is_formula(cell.lstrip("'")) else cell


def _unguarded(cell: str | None) -> str:
    cell = (cell or "").strip()
    return cell.removeprefix("'") if is_formula(cell.lstrip("'")) else cell
