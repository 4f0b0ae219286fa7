"""A workbook's XML: how it spells strings, and setting cells with all else left as it is."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from lxml import etree
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter

from emb2emb_fast.errors import InputError

_MOST_CHARACTERS = 32_767  # in a cell
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
# A workbook spells as _xHHHH_ what XML cannot hold, and so also an underscore that starts such a spelling.
_ESCAPED = re.compile("_x([0-9A-Fa-f]{4})_")
_TO_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

Element = Any  # lxml has no types of its own


def escape(text: str, where: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        raise InputError(
            f"a cell on {where} has {len(text):,} characters, and a sheet holds {_MOST_CHARACTERS:,};"
            " write CSV or Parquet"
        )
    return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text)


def shared_strings(xml: bytes) -> list[str]:
    """A workbook's table of strings, still escaped. Each is one text or several runs, and may have phonetic hints."""
    return [
        "".join(text.text or "" for text in item.findall("{*}t") + item.findall("{*}r/{*}t"))
        for item in _parse(xml).iterfind("{*}si")
    ]


def edit(
    xml: bytes, edits: Mapping[int, Sequence[str | bool | float]], column: int | None, place: Callable[[int], str]
) -> bytes:
    """Put values into rows, from `column` on, or if that is None to the right of all others. Both count from 1."""
    root = _parse(xml)
    if column is None:
        column = 1 + max(at for _, row in _rows(root) for at, cell in _cells(row) if len(cell))
        for dimension in root.findall("{*}dimension"):  # optional, and readers stop where it says
            root.remove(dimension)
    for number, row in _rows(root):
        for at, value in enumerate(edits.get(number, ()), column):
            cell = _cell_at(row, number, at)
            if cell.find("{*}f") is not None:
                raise InputError(
                    f"the text on {place(number)} comes from a formula, which an edit would destroy;"
                    " put the rewrites in a new column with --into"
                )
            _set(cell, value, place(number))
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True)


def _parse(xml: bytes) -> Element:
    return etree.fromstring(xml, etree.XMLParser(resolve_entities=False))


def _rows(root: Element) -> Iterator[tuple[int, Element]]:
    """A row or cell that does not state its place follows the one before."""
    number = 0
    for row in root.iterfind("{*}sheetData/{*}row"):
        number = int(float(row.get("r", number + 1)))
        yield number, row


def _cells(row: Element) -> Iterator[tuple[int, Element]]:
    at = 0
    for cell in row.iterfind("{*}c"):
        at = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else at + 1
        yield at, cell


def _cell_at(row: Element, number: int, column: int) -> Element:
    before = 0
    for at, cell in _cells(row):
        if at == column:
            return cell
        before += at < column
    cell = _add(row, "c")
    cell.set("r", f"{get_column_letter(column)}{number}")
    row.insert(before, cell)
    row.attrib.pop("spans", None)
    return cell


def _set(cell: Element, value: str | bool | float, where: str) -> None:
    """The cell keeps its style. A string in it is never computed."""
    del cell[:]
    if isinstance(value, str):
        cell.set("t", "inlineStr")
        text = _add(_add(cell, "is"), "t")
        text.set(_SPACE, "preserve")
        text.text = escape(value, where)
    elif isinstance(value, bool):
        cell.set("t", "b")
        _add(cell, "v").text = str(int(value))
    else:
        cell.set("t", "n")
        _add(cell, "v").text = repr(value)


def _add(parent: Element, name: str) -> Element:
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, name))
