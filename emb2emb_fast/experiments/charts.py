"""Curves and points on one pair of axes, as a PNG."""

import io
from collections.abc import Mapping, Sequence
from importlib import import_module
from itertools import cycle
from typing import Any

from emb2emb_fast.errors import InputError

Point = Mapping[str, Any]

_AXES = {"self_bleu": "Self-BLEU", "accuracy": "Accuracy (%)", "bleu": "BLEU", "sari_sentence": "Sentence SARI"}
_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"  # told apart with any colour vision


def new_figure() -> Any:
    try:
        return import_module("matplotlib.figure").Figure((8.5, 5), dpi=130, layout="constrained")
    except ImportError as error:
        raise InputError("charts need the matplotlib package: install the 'plot' extra") from error


def chart(
    curves: Mapping[str, Sequence[Point]],
    points: Mapping[str, Point],
    x: str = "self_bleu",
    y: str = "accuracy",
) -> bytes:
    """`x` and `y` name the keys to draw. Any other `x` than a score is a setting, drawn at even steps.

    Curves whose names agree up to a comma share a colour, and all but the first are dashed.
    """
    figure = new_figure()
    axes, lines = figure.subplots(), []
    looks = zip(cycle(_COLORS), cycle("osD^v"))
    families: dict[str, tuple[str, str]] = {}
    for name, own in curves.items():
        family = name.partition(",")[0]
        dashes = "--" if family in families else "-"
        color, marker = families[family] = families.get(family) or next(looks)
        across = [point[x] if x in _AXES else str(point[x]) for point in own]
        lines += axes.plot(across, [point[y] for point in own], dashes, color=color, marker=marker, markersize=4)
    for point, marker in zip(points.values(), cycle("*PXp<>hd")):
        lines += axes.plot(point[x], point[y], marker, color="#444444", markerfacecolor="white", markersize=9)
    axes.set(xlabel=_AXES.get(x, x.replace("_", " ").capitalize()), ylabel=_AXES[y])
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for text in figure.legend(lines, [*curves, *points], loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    figure.savefig(png := io.BytesIO(), format="png", metadata={"Software": None})
    return png.getvalue()
