"""Score rewrites side by side, with the score for copying the source."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.tables import markdown


def add_scoring_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--reference", action="extend", nargs="+", default=[], metavar="FILE", help="line for line")
    parser.add_argument(
        "--judge",
        action="extend",
        nargs="+",
        metavar="STYLE=FILE",
        help="examples of each style to train an n-gram judge on, or the name of one Hugging Face classifier",
    )
    parser.add_argument("--tokenize", default="13a", help='sacrebleu\'s tokenizer; "none" for tokenized text')
    parser.add_argument("--lowercase", action="store_true", help="ignore case in BLEU")
    flags.add_file_flags(parser)


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--source", required=True, metavar="FILE")
    parser.add_argument(
        "--output", action="extend", nargs="+", required=True, metavar="FILE", help="each system's rewrites"
    )
    parser.add_argument("--to", metavar="STYLE", help="the style that the rewrites aim for")
    add_scoring_flags(parser)
    parser.add_argument(
        "--language-model",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="for perplexity: text to train an n-gram model on, or the name of one Hugging Face model",
    )
    parser.add_argument(
        "--bootstrap", type=int, default=1000, metavar="N", help="resamples for the 95%% intervals; 0 for none"
    )
    parser.add_argument("--json", action="store_true")


def read_scoring(options: Namespace) -> dict[str, Any]:
    judge = None
    if options.judge and all("=" in item for item in options.judge):
        judge = flags.read_styles(map(flags.named_file, options.judge), options)
    elif options.judge:
        if len(options.judge) > 1:
            raise InputError("--judge takes STYLE=FILE for each style, or the name of one Hugging Face classifier")
        judge = options.judge[0]
    references = [flags.read(path, options) for path in options.reference]
    return {"references": references, "judge": judge, **flags.chosen(options, "tokenize", "lowercase")}


def run(options: Namespace) -> None:
    if names := options.language_model:
        is_text = len(names) > 1 or Path(names[0]).is_file()
        names = [text for path in names for text in flags.read(path, options)] if is_text else names[0]
    scores = ef.compare(
        flags.read(options.source, options),
        {path: flags.read(path, options) for path in options.output},
        **read_scoring(options),
        to=options.to,
        language_model=names,
        bootstrap=options.bootstrap,
    )
    if options.json:  # the first output's scores also stand at the top
        print(json.dumps(scores["outputs"][options.output[0]] | scores))
        return
    print(markdown(scores["outputs"] | {"(copy)": scores["copy"]}, digits=2))
    print(f"{scores['count']} texts; BLEU signature {scores['bleu_signature']}")
