"""Reading columns of a table in memory: a pandas or Polars frame, a dict batch, an Arrow table or a dataset."""

from collections.abc import Iterator, Sequence, Sized
from typing import Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.limits import column_names, column_values, is_missing
from emb2emb_fast.text.names import find_name, find_text_column

Frame = Any  # their libraries share no type, and none of them need be installed


def read_frame(
    frame: Frame, column: str | None, others: Sequence[str], argument: str
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each row's text, with its cells in the columns `others`, which errors say came from `argument`.

    A missing value is None.
    """
    keys = column_names(frame) or []
    names = [str(key) for key in keys]
    places = [find_text_column(None if column is None else str(column), names, "the table", "column=")]
    places += [find_name(str(name), names, "the table", f"{argument}=") for name in others]
    columns = [frame[keys[at]] for at in places]
    cells = [column_values(values, f"the column {names[at]!r}") for at, values in zip(places, columns, strict=True)]
    if len({len(values) for values in columns if isinstance(values, Sized)}) > 1:
        raise InputError("the table's columns differ in length")
    for row in zip(*cells, strict=True):
        text, *rest = (None if is_missing(cell) else cell for cell in row)
        yield text, dict(zip(others, rest, strict=True))
