"""A sweep as one HTML page that needs no other file and runs no script."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.tables import cells
from emb2emb_fast.text.differences import differences

_TEMPLATE = Path(__file__).with_suffix(".html")


class Example(NamedTuple):
    source: str
    target: str
    versions: Mapping[str, tuple[str, bool]]  # each system's text, and whether the judge accepts it


def check_vacant(folder: Path, stem: str, suffixes: Sequence[str]) -> None:
    """A report may replace an earlier one, which is known by the curves in its JSON, and no other file."""
    try:
        if isinstance(json.loads((folder / f"{stem}.json").read_bytes())["curves"], dict):
            return
    except (OSError, ValueError, TypeError, KeyError):
        pass
    for suffix in "json", *suffixes:
        if (path := folder / f"{stem}.{suffix}").exists():
            raise InputError(
                f"{path} is in the way, and is no part of an earlier report; move it, or choose another --out"
            )


def page(
    png: bytes, summary: Mapping[str, Any], rest: Mapping[str, Any], examples: Sequence[Example], note: str
) -> str:
    template = jinja2.Template(_TEMPLATE.read_text(encoding="utf-8"), autoescape=True, trim_blocks=True)
    return template.render(
        chart=base64.b64encode(png).decode(),
        summary=cells(summary, 1),
        rest=cells(rest, 1),
        examples=examples,
        note=note,
        differences=differences,
    )
