"""Rewrite texts, a file or standard input."""

import sys
from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.errors import InputError

GUIDANCE = "from_style", "keep", "ban", "protect"


def add_target_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--to", action="append", metavar="STYLE", help="a style, a number between two styles, or ASPECT=VALUE for each"
    )
    parser.add_argument("--method", default="auto", help="auto (default), another that 'info' lists, or an editor")
    parser.add_argument(
        "--from-style",
        action="append",
        metavar="STYLE",
        help="the style that the texts have, or 'other' than the target",
    )
    parser.add_argument("--keep", action="append", metavar="PHRASE", help="a word or phrase that must stay; repeatable")
    parser.add_argument("--ban", action="append", metavar="PHRASE", help="one that no edit may write; repeatable")
    parser.add_argument(
        "--no-protect", dest="protect", action="store_false", help="let edits change markup, names and numbers too"
    )
    flags.add_model_flags(parser)


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("texts", nargs="*", metavar="TEXT")
    add_target_flags(parser)
    parser.add_argument("--input", metavar="FILE", help="one text a line, or a table; may be gzipped")
    parser.add_argument("--to-each", metavar="COLUMN", help="in place of --to: the column with each row's target")
    parser.add_argument("--output", metavar="FILE", help="written once it is whole; may be the input")
    parser.add_argument("--output-format", metavar="FORMAT", help="default: by the output's suffix, or the input's")
    parser.add_argument(
        "--into", metavar="NAME", help="keep the text, and add the columns NAME, NAME_success and NAME_confidence"
    )
    parser.add_argument("--strength", type=float, default=1.0, help="more style for less of the source (default: 1)")
    parser.add_argument("--beam", type=int, default=1, metavar="N", help="decode with a beam of N")
    parser.add_argument("-n", "--n", type=int, metavar="N", help="up to N rewrites of each text, with --json or --into")
    parser.add_argument("--json", action="store_true", help="give each text's edits, success, reason and alternatives")
    flags.add_file_flags(parser)


def run(options: Namespace) -> None:
    if options.texts and options.input:
        raise InputError("give either texts or --input, not both")
    tally = ef.rewrite_file(
        ef.Rewriter.load(options.model, flags.device(options), revision=options.revision),
        options.texts or (None if options.input == "-" else options.input),
        None if options.output == "-" else options.output,
        as_json=options.json,
        distributed=flags.distributed(),
        progress=sys.stderr.isatty() and not (sys.stdout.isatty() and options.output is None),
        **flags.chosen(options, "column", "encoding", "format", "sheet", "output_format", "into"),
        **flags.chosen(options, "to", "to_each", "method", "strength", "beam", "n", *GUIDANCE),
    )
    if tally.failures and not options.json:
        marker = "--json" if options.into is None else f"{options.into}_success"
        print(
            f"emb2emb: {tally.failures} of {tally.texts} texts may have missed the style; {marker} marks them",
            file=sys.stderr,
        )
