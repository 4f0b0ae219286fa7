"""Finding a table's header below its title, comments or upper row of headings."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.names import DEFAULT_COLUMN, listed, matches

_MOST_ROWS_ABOVE = 100
_NUMBER = re.compile(r"[+-]?[\d.,]+")

Cells = Sequence[str]


def find_header(rows: Iterable[Cells], column: str | None, name: str, unit: str) -> int:
    """The index of the first row that names the text column. No row after it is read.

    A record may hold the word "text" too, so the rows above must not look like a header themselves.
    """
    wanted = DEFAULT_COLUMN if column is None else column
    above: list[Cells] = []
    for cells in islice(rows, _MOST_ROWS_ABOVE):
        if matches(wanted, cells):
            rival = _rival_header(above, cells)
            if rival is None:
                return len(above)
            raise InputError(
                f"{unit} {rival + 1} of {name} looks like its header, but it is {unit} {len(above) + 1} that holds"
                f" {wanted!r}; name one of {listed(above[rival])} with --column, or delete the {unit}s above the header"
            )
        above.append(cells)

    filled = [at for at, cells in enumerate(above) if _headings(cells)]
    if not filled:
        raise InputError(f"{name} is empty")
    uncommented = [at for at in filled if not _is_comment(above[at])] or filled
    first = next((at for at in uncommented[:3] if len(_headings(above[at])) > 1), uncommented[0])
    if column is None and len(above[first]) == 1:
        plain = ", or else --format text" if unit == "line" else ", or else add one"
        raise InputError(f"{name} may have no header: pass --column {above[first][0][:30]!r}{plain}")
    raise InputError(
        f"the header on {unit} {first + 1} of {name} has no column {wanted!r};"
        f" choose from {listed(above[first])} with --column"
    )


def _rival_header(above: Sequence[Cells], header: Cells) -> int | None:
    """A row that may be the true header, among those since the last empty one."""
    numeric = any(_NUMBER.fullmatch(cell) for cell in _headings(header))
    rival = None
    for at, cells in enumerate(above):
        count = len(_headings(cells))
        if not count:
            rival = rival if numeric else None
        elif rival is None and not _is_comment(cells):
            after_index = count > 1 and count == len(cells) - 1 and not cells[0].strip()  # as pandas writes a header
            if count >= len(_headings(header)) or after_index or (numeric and count > 1):
                rival = at
    return rival


def _headings(cells: Cells) -> set[str]:
    return {cell.strip() for cell in cells} - {""}


def _is_comment(cells: Cells) -> bool:
    """A lone "#" heads a column of numbers."""
    return cells[0].startswith("#") and cells[0].strip() != "#"
