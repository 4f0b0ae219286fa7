"""Run one of the papers' experiments. A run that was stopped goes on."""

from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.evaluation.tables import markdown
from emb2emb_fast.experiments.names import EXPERIMENTS


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--data", required=True, metavar="DIR", help="holds a folder for each corpus")
    parser.add_argument("--out", default="reproductions", metavar="DIR", help="default: reproductions")
    parser.add_argument("--scale", default="small", help="small (default), for a laptop, or paper, for a GPU")
    parser.add_argument("--device", help="a torch device (default: cpu)")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def run(options: Namespace) -> None:
    result = ef.reproduce(**flags.chosen(options, "name", "data", "out", "scale", "device"), progress=not options.quiet)
    print(markdown(result["rows"]))
