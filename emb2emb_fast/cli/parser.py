"""The commands and their flags."""

import argparse
from typing import NoReturn

from emb2emb_fast import __version__
from emb2emb_fast.errors import InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def named_file(argument: str) -> tuple[str, str]:
    style, _, path = argument.partition("=")
    if not style or not path:
        raise argparse.ArgumentTypeError(f"expected STYLE=FILE, got {argument!r}")
    return style, path


def _add_file_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--column", metavar="NAME", help='the text column of a table or JSON Lines (default: "text")')
    parser.add_argument("--encoding", default="utf-8", help="of the input files (default: utf-8)")
    parser.add_argument("--format", help="text, csv, tsv or jsonl (default: by the file's suffix)")


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--to", metavar="STYLE", help="the style to rewrite into")
    parser.add_argument("--model", metavar="DIR", help="a model folder (default: the bundled Yelp sentiment model)")
    parser.add_argument("--method", default="auto", help="auto (default), offset, mean-offset, fgim or offset+fgim")
    parser.add_argument("--device", help="a torch device (default: cpu)")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="emb2emb", description="Rewrite text in the latent space of a frozen autoencoder.")
    parser.add_argument("--version", action="version", version=f"emb2emb {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        # An abbreviated flag would break as soon as a new one shared its start.
        return commands.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)

    rewrite = command("rewrite", "rewrite texts, a file or standard input into a style")
    rewrite.add_argument("texts", nargs="*", metavar="TEXT")
    _add_model_flags(rewrite)
    rewrite.add_argument("--input", metavar="FILE", help="one text a line, or a table; may be gzipped")
    rewrite.add_argument("--output", metavar="FILE", help="written once it is whole; may be the input")
    rewrite.add_argument("--strength", type=float, default=1.0, help="more style for less of the source (default: 1)")
    rewrite.add_argument("--beam", type=int, default=1, metavar="N", help="decode with a beam of N")
    rewrite.add_argument("--json", action="store_true", help="give each sentence's text, success and confidence")
    _add_file_flags(rewrite)

    explain = command("explain", "show one text's path from a weak rewrite to a strong one")
    explain.add_argument("text", metavar="TEXT")
    _add_model_flags(explain)
    explain.add_argument("--color", choices=("auto", "always", "never"), default="auto")

    train = command("train", "train a model on examples of each style")
    train.add_argument("files", nargs="+", type=named_file, metavar="STYLE=FILE")
    train.add_argument("--out", required=True, metavar="DIR", help="the model folder; a killed run resumes from it")
    train.add_argument("--minutes", type=float, metavar="N", help="a time budget for the whole run")
    train.add_argument("--autoencoder", metavar="DIR", help='reuse the autoencoder of a model folder, or of "bundled"')
    train.add_argument("--preset", default="auto", help="auto (default: sized to the corpus), small, standard or paper")
    train.add_argument("--label-free", action="store_true", help="never show the autoencoder the styles")
    train.add_argument("--seed", type=int, default=0)
    train.add_argument("--device", help="a torch device (default: cpu)")
    train.add_argument("--overwrite", action="store_true", help="replace the model or unfinished run in --out")
    train.add_argument("--quiet", action="store_true", help="show no progress")
    _add_file_flags(train)

    evaluate = command("evaluate", "score rewrites, beside the score for copying the source")
    evaluate.add_argument("--source", required=True, metavar="FILE")
    evaluate.add_argument("--output", required=True, metavar="FILE", help="the rewrites, line for line")
    evaluate.add_argument("--reference", action="append", default=[], metavar="FILE", help="may be repeated")
    evaluate.add_argument("--to", metavar="STYLE", help="the style that the rewrites aim for")
    evaluate.add_argument(
        "--judge",
        action="extend",
        nargs="+",
        metavar="STYLE=FILE",
        help="examples of each style to train an n-gram judge on, or the name of one Hugging Face classifier",
    )
    evaluate.add_argument("--language-model", metavar="NAME", help="a Hugging Face model, for perplexity")
    evaluate.add_argument("--tokenize", default="13a", help='sacrebleu\'s tokenizer; "none" for tokenized text')
    evaluate.add_argument("--lowercase", action="store_true", help="ignore case in BLEU")
    evaluate.add_argument("--json", action="store_true")
    _add_file_flags(evaluate)

    info = command("info", "describe this installation and a model")
    info.add_argument("--model", metavar="DIR")
    info.add_argument("--json", action="store_true")
    return parser
