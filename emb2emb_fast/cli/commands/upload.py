"""Upload a model folder to the Hugging Face Hub, and print the revision."""

from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("name", metavar="OWNER/NAME", help="the repository, which is made if there is none")
    parser.add_argument("--public", action="store_true", help="let anyone see it (default: private)")
    parser.add_argument("--overwrite", action="store_true", help="replace the model that it holds")


def run(options: Namespace) -> None:
    print(ef.upload(**flags.chosen(options, "folder", "name", "public", "overwrite")))
