"""Flags that several commands share, and reading the files that they name."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.formats.registry import FORMATS, misfits
from emb2emb_fast.text.formats.source import Request
from emb2emb_fast.text.names import fold
from emb2emb_fast.text.records import read_records

if TYPE_CHECKING:
    import torch


def add_file_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--column", metavar="NAME", help='the text column or key of a table (default: "text")')
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook (default: the one with the text column)")
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")
    parser.add_argument("--format", help=f"{', '.join(FORMATS)} (default: by the file's suffix)")


def add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        metavar="DIR",
        help="sentiment, detox, a model folder or a Hub name (default: the bundled Yelp model)",
    )
    add_revision_flag(parser)
    parser.add_argument("--device", help="a torch device (default: cpu)")


def add_revision_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--revision", help="of a model on the Hub: a commit, tag or branch (default: main)")


def named_file(argument: str) -> tuple[str, Path]:
    name, _, path = argument.partition("=")
    if not name or not path:
        raise ArgumentTypeError(f"expected STYLE=FILE, got {argument!r}")
    return name, Path(path).expanduser()


def chosen(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def by_style(files: Iterable[tuple[str, Path]]) -> dict[str, list[Path]]:
    """A style that is named again gathers all its files."""
    styles: dict[str, list[Path]] = {}
    for style, path in files:
        name = next((known for known in styles if fold(known) == fold(style)), style)
        styles.setdefault(name, []).append(path)
    return styles


class Files:
    """A command's input files, which may differ in format. Each option goes to those that it can apply to."""

    def __init__(self, options: Namespace, paths: Iterable[str | Path]) -> None:
        self._given = chosen(options, "column", "encoding", "format", "sheet")
        faults = [misfits(Request(path, **self._given)) for path in paths]
        for option, message in faults[0].items() if faults else ():
            if all(option in own for own in faults):
                raise InputError(message)

    def request(self, path: str | Path, column: str | None = None) -> Request:
        unfit = misfits(Request(path, **self._given))
        request = Request(path, **{name: value for name, value in self._given.items() if name not in unfit})
        return request if column is None else replace(request, column=column)

    def stream(self, *paths: str | Path) -> Iterator[str]:
        return (text for path in paths for text, _ in read_records(self.request(path)))

    def read(self, path: str | Path, column: str | None = None, may_be_blank: bool = False) -> list[str]:
        return [text for text, _ in read_records(self.request(path, column), may_be_blank=may_be_blank)]

    def read_styles(self, files: Iterable[tuple[str, Path]]) -> dict[str, list[str]]:
        return {style: list(self.stream(*paths)) for style, paths in by_style(files).items()}


def distributed() -> bool:
    """Whether torchrun started this process among others."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def leads() -> bool:
    return not distributed() or os.environ["RANK"] == "0"


def device(options: Namespace) -> "str | torch.device | None":
    from emb2emb_fast.ranks import own_device  # it imports torch

    return own_device(options.device) if distributed() else options.device
