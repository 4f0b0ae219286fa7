"""Score rewrites, beside the score for copying the source."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.errors import InputError

_SCORES = {"accuracy": "accuracy", "self_bleu": "self-BLEU", "bleu": "BLEU", "perplexity": "perplexity"}


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--source", required=True, metavar="FILE")
    parser.add_argument("--output", required=True, metavar="FILE", help="the rewrites, line for line")
    parser.add_argument("--reference", action="append", default=[], metavar="FILE", help="may be repeated")
    parser.add_argument("--to", metavar="STYLE", help="the style that the rewrites aim for")
    parser.add_argument(
        "--judge",
        action="extend",
        nargs="+",
        metavar="STYLE=FILE",
        help="examples of each style to train an n-gram judge on, or the name of one Hugging Face classifier",
    )
    parser.add_argument("--language-model", metavar="NAME", help="a Hugging Face model, for perplexity")
    parser.add_argument("--tokenize", default="13a", help='sacrebleu\'s tokenizer; "none" for tokenized text')
    parser.add_argument("--lowercase", action="store_true", help="ignore case in BLEU")
    parser.add_argument("--json", action="store_true")
    flags.add_file_flags(parser)


def run(options: Namespace) -> None:
    judge = None
    if options.judge and all("=" in item for item in options.judge):
        judge = flags.read_styles(map(flags.named_file, options.judge), options)
    elif options.judge:
        if len(options.judge) > 1:
            raise InputError("--judge takes STYLE=FILE for each style, or the name of one Hugging Face classifier")
        judge = options.judge[0]
    scores = ef.evaluate(
        flags.read(options.source, options),
        flags.read(options.output, options),
        [flags.read(path, options) for path in options.reference],
        judge,
        **flags.chosen(options, "to", "language_model", "tokenize", "lowercase"),
    )
    print(json.dumps(scores) if options.json else score_table(scores))


def score_table(scores: dict[str, Any]) -> str:
    keys = [key for key in _SCORES if key in scores]
    lines = [" " * 8 + "".join(f"{_SCORES[key]:>12}" for key in keys)]
    for name, row in ("output", scores), ("copy", scores["copy"]):
        lines.append(f"{name:8}" + "".join(f"{row[key]:12.2f}" for key in keys))
    return "\n".join([*lines, f"{scores['count']} texts; BLEU signature {scores['bleu_signature']}"])
