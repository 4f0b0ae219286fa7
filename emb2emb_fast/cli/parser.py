"""Gathers the commands into one parser."""

import argparse
from importlib import import_module
from typing import NoReturn

from emb2emb_fast import __version__
from emb2emb_fast.errors import InputError

_COMMANDS = ("rewrite", "explain", "demo", "train", "evaluate", "sweep", "reproduce", "import_", "upload", "info")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="emb2emb", description="Rewrite text in the latent space of a frozen autoencoder.")
    parser.add_argument("--version", action="version", version=f"emb2emb {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in _COMMANDS:
        module = import_module(f"emb2emb_fast.cli.commands.{name}")
        # An abbreviated flag would break as soon as a new one shared its start.
        command = commands.add_parser(
            name.rstrip("_"), help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_flags(command)
        command.set_defaults(run=module.run)
    return parser
