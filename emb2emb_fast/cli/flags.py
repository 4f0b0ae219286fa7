"""Flags that several commands share, and reading the files that they name."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import emb2emb_fast as ef

if TYPE_CHECKING:
    import torch


def add_file_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--column", metavar="NAME", help='the text column of a table or JSON Lines (default: "text")')
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")
    parser.add_argument("--format", help="text, csv, tsv or jsonl (default: by the file's suffix)")


def add_model_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="DIR", help="a model folder or Hub name (default: the bundled Yelp model)")
    parser.add_argument("--device", help="a torch device (default: cpu)")


def named_file(argument: str) -> tuple[str, Path]:
    name, _, path = argument.partition("=")
    if not name or not path:
        raise ArgumentTypeError(f"expected STYLE=FILE, got {argument!r}")
    return name, Path(path).expanduser()


def chosen(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def read(path: str | Path, options: Namespace) -> list[str]:
    return ef.read_texts(path, options.column, options.encoding, options.format)


def by_style(files: Iterable[tuple[str, Path]]) -> dict[str, list[Path]]:
    """A style that is named again gathers all its files."""
    styles: dict[str, list[Path]] = {}
    for style, path in files:
        name = next((known for known in styles if known.casefold() == style.casefold()), style)
        styles.setdefault(name, []).append(path)
    return styles


def read_styles(files: Iterable[tuple[str, Path]], options: Namespace) -> dict[str, list[str]]:
    return {style: [text for path in paths for text in read(path, options)] for style, paths in by_style(files).items()}


def distributed() -> bool:
    """Whether torchrun started this process among others."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def leads() -> bool:
    return not distributed() or os.environ["RANK"] == "0"


def device(options: Namespace) -> "str | torch.device | None":
    from emb2emb_fast.ranks import own_device  # it imports torch

    return own_device(options.device) if distributed() else options.device
