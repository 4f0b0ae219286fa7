"""Train a model on examples of each style, on a labelled table, or on pairs."""

import time
from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=flags.named_file, metavar="STYLE=FILE")
    parser.add_argument("--out", required=True, metavar="DIR", help="the model folder; a killed run resumes from it")
    parser.add_argument("--minutes", type=float, metavar="N", help="a time budget for the whole run")
    parser.add_argument("--autoencoder", metavar="DIR", help='reuse the autoencoder of a model folder, or of "bundled"')
    parser.add_argument("--preset", default="auto", help="auto (default: sized to the corpus), small, standard or paper")
    parser.add_argument("--label-free", action="store_true", help="never show the autoencoder the styles")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", help="a torch device (default: cpu)")
    parser.add_argument("--overwrite", action="store_true", help="replace the model or unfinished run in --out")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    flags.add_file_flags(parser)


def run(options: Namespace) -> None:
    styles, train, minutes = flags.read_styles(options.files, options), ef.train, options.minutes
    if minutes is not None and minutes > 0:  # reading the files and importing torch count too
        minutes = max(minutes - (time.monotonic() - options.started) / 60, minutes / 2)
    settings = flags.chosen(options, "autoencoder", "preset", "label_free", "seed", "device", "overwrite")
    train(styles, options.out, minutes=minutes, progress=not options.quiet, **settings)
    print(options.out)
