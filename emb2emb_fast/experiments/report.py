"""A sweep as one HTML page that needs no other file and runs no script."""

import base64
import json
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.tables import cells
from emb2emb_fast.text.differences import differences

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Accuracy against self-BLEU</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1b1b1b; background: #fff; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem }
img { max-width: 100% } summary { cursor: pointer } small { color: #555; font-weight: normal }
table { border-collapse: collapse; margin: .5rem 0 1.5rem } .texts { width: 100% }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #e2e2e2; text-align: left; vertical-align: top }
.scores td, .scores th + th { text-align: right; font-variant-numeric: tabular-nums }
.texts th[scope=row] { font-weight: normal; color: #555; width: 12rem } .texts td:last-child { width: 5rem }
.texts td, caption { overflow-wrap: anywhere } caption { text-align: left; font-weight: 600; padding: .2rem .7rem }
del { background: #ffe1dc; color: #8a1c00 } ins { background: #d8f3dc; color: #08501b; text-decoration: none }
</style>"""
_TAGS = {"kept": "{}", "removed": "<del>{}</del>", "added": "<ins>{}</ins>"}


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
    return f"""{_HEAD}
<h1>Accuracy against self-BLEU</h1>
<p>Each curve is one method, from weak to strong. Up and right is better. {escape(note)}</p>
<img alt="The curves of the table below" src="data:image/png;base64,{base64.b64encode(png).decode()}">
<h2>Scores</h2>{_scores(summary)}
<details><summary>Every strength</summary>{_scores(rest)}</details>
<h2>{len(examples)} texts drawn at random</h2>
{"".join(map(_example, examples))}</html>
"""


def _scores(rows: Mapping[str, Any]) -> str:
    headings, *body = ([escape(cell) for cell in line] for line in cells(rows, 1))
    lines = [f"<tr><th scope=row>{name}" + "".join(f"<td>{cell}" for cell in rest) for name, *rest in body]
    return f"<table class=scores><tr>{''.join(f'<th>{cell}' for cell in headings)}{''.join(lines)}</table>"


def _example(example: Example) -> str:
    lines = []
    for name, (text, accepted) in example.versions.items():
        marked = "".join(_TAGS[kind].format(escape(part)) for kind, part in differences(example.source, text))
        lines.append(f"<tr><th scope=row>{escape(name)}<td>{marked}<td>{'✓' if accepted else '✗ missed'}")
    caption = f"{escape(example.source)} <small>to {escape(example.target)}</small>"
    return f"<table class=texts><caption>{caption}</caption>{''.join(lines)}</table>\n"
