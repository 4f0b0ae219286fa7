"""Score rewrites side by side, with the score for copying the source."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.tables import markdown


def add_scoring_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--reference", action="extend", nargs="+", default=[], metavar="FILE", help="line for line")
    parser.add_argument("--reference-column", metavar="NAME", help="in place of --column, for the references")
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
    parser.add_argument("--output-column", metavar="NAME", help="in place of --column, for the outputs")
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


def judge_files(options: Namespace) -> list[tuple[str, Path]]:
    """The judge's examples; none if it is a Hugging Face classifier."""
    items = options.judge or []
    if all("=" in item for item in items):
        try:
            return [flags.named_file(item) for item in items]
        except ArgumentTypeError as error:
            raise InputError(f"--judge: {error}") from error
    if len(items) > 1:
        raise InputError("--judge takes STYLE=FILE for each style, or the name of one Hugging Face classifier")
    return []


def scoring_paths(options: Namespace) -> list[str | Path]:
    return [*options.reference, *(path for _, path in judge_files(options))]


def read_scoring(options: Namespace, files: flags.Files) -> dict[str, Any]:
    if options.reference_column is not None and not options.reference:
        raise InputError("--reference-column cannot apply without --reference")
    judge = options.judge and (files.read_styles(judge_files(options)) or options.judge[0])
    references = [files.read(path, options.reference_column, may_be_blank=True) for path in options.reference]
    return {"references": references, "judge": judge, **flags.chosen(options, "tokenize", "lowercase")}


def run(options: Namespace) -> None:
    names = options.language_model or []
    corpora = names if len(names) > 1 or any(Path(name).is_file() for name in names) else []
    files = flags.Files(options, [options.source, *options.output, *corpora, *scoring_paths(options)])
    scores = ef.compare(
        files.read(options.source),
        {path: files.read(path, options.output_column) for path in options.output},
        **read_scoring(options, files),
        to=options.to,
        language_model=list(files.stream(*corpora)) if corpora else next(iter(names), None),
        bootstrap=options.bootstrap,
    )
    if options.json:  # the first output's scores also stand at the top
        print(json.dumps(scores["outputs"][options.output[0]] | scores))
        return
    print(markdown(scores["outputs"] | {"(copy)": scores["copy"]}, digits=2))
    print(f"{scores['count']} texts; BLEU signature {scores['bleu_signature']}")
