"""Rows of scores as a table, which reads well in a terminal and is Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any

_HEADINGS = {
    "accuracy": "Accuracy",
    "self_bleu": "Self-BLEU",
    "bleu": "BLEU",
    "sari": "SARI",
    "sari_sentence": "Sentence SARI",
    "reconstruction_bleu": "Reconstruction",
}


def curve_rows(curves: Mapping[str, Sequence[Mapping[str, Any]]], only: float | None = None) -> dict[str, Any]:
    """A row for each point of a sweep, or `only` for those at one strength."""
    return {
        f"{method}, strength {point['strength']:g}": {key: point[key] for key in point if key != "strength"}
        for method, points in curves.items()
        for point in points
        if only in (None, point["strength"])
    }


def cells(rows: Mapping[str, Mapping[str, Any]], digits: int) -> list[list[str]]:
    """The headings, and then each row. A score's interval follows it in brackets."""

    def cell(row: Mapping[str, Any], key: str) -> str:
        if not isinstance(value := row.get(key, ""), float):
            return str(value)
        interval = row.get("intervals", {}).get(key)
        return f"{value:.{digits}f}" + (f" ({interval[0]:.1f}–{interval[1]:.1f})" if interval else "")

    keys = [key for key in dict.fromkeys(key for row in rows.values() for key in row) if key != "intervals"]
    headings = [_HEADINGS.get(key, key.replace("_", " ").capitalize()) for key in keys]
    return [["", *headings], *([name, *(cell(row, key) for key in keys)] for name, row in rows.items())]


def markdown(rows: Mapping[str, Mapping[str, Any]], digits: int = 1) -> str:
    lines = cells(rows, digits)
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
