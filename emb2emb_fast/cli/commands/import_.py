"""Convert an autoencoder folder of the Emb2Emb authors' code into a model folder."""

from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="holds their config.json and model.pickle")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument(
        "--tokenizer", metavar="PREFIX", help="of PREFIX-vocab.json and PREFIX-merges.txt (default: as the config says)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the model in --out")


def run(options: Namespace) -> None:
    ef.import_autoencoder(**flags.chosen(options, "folder", "out", "tokenizer", "overwrite"))
    print(options.out)
