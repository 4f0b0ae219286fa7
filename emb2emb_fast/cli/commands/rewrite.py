"""Rewrite texts, a file or standard input."""

import sys
from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.errors import InputError


def add_goal_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--to", action="append", metavar="STYLE", help="a style, a number between two styles, or ASPECT=VALUE for each"
    )
    parser.add_argument("--method", default="auto", help="auto (default), offset, mean-offset, fgim or offset+fgim")
    flags.add_model_flags(parser)


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("texts", nargs="*", metavar="TEXT")
    add_goal_flags(parser)
    parser.add_argument("--input", metavar="FILE", help="one text a line, or a table; may be gzipped")
    parser.add_argument("--to-each", metavar="COLUMN", help="in place of --to: the column with each row's target")
    parser.add_argument("--output", metavar="FILE", help="written once it is whole; may be the input")
    parser.add_argument("--output-format", metavar="FORMAT", help="default: by the output's suffix, or the input's")
    parser.add_argument(
        "--into", metavar="NAME", help="keep the text, and add the columns NAME, NAME_success and NAME_confidence"
    )
    parser.add_argument("--strength", type=float, default=1.0, help="more style for less of the source (default: 1)")
    parser.add_argument("--beam", type=int, default=1, metavar="N", help="decode with a beam of N")
    parser.add_argument("--json", action="store_true", help="give each sentence's text, success and confidence")
    flags.add_file_flags(parser)


def run(options: Namespace) -> None:
    if options.texts and options.input:
        raise InputError("give either texts or --input, not both")
    tally = ef.rewrite_file(
        ef.Rewriter.load(options.model, flags.device(options)),
        options.texts or (None if options.input == "-" else options.input),
        None if options.output == "-" else options.output,
        as_json=options.json,
        distributed=flags.distributed(),
        progress=sys.stderr.isatty() and not (sys.stdout.isatty() and options.output is None),
        **flags.chosen(options, "column", "encoding", "format", "sheet", "output_format", "into"),
        **flags.chosen(options, "to", "to_each", "method", "strength", "beam"),
    )
    if tally.failures and not options.json:
        marker = "--json" if options.into is None else f"{options.into}_success"
        print(
            f"emb2emb: {tally.failures} of {tally.texts} texts may have missed the style; {marker} marks them",
            file=sys.stderr,
        )
