"""Flags that several commands share, and reading the files that they name."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import emb2emb_fast as ef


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


def read_styles(files: Iterable[tuple[str, Path]], options: Namespace) -> dict[str, list[str]]:
    """A style that is named again gathers all its files."""
    styles: dict[str, list[str]] = {}
    for style, path in files:
        name = next((known for known in styles if known.casefold() == style.casefold()), style)
        styles.setdefault(name, []).extend(read(path, options))
    return styles
