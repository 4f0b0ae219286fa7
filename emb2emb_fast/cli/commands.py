"""Each command: one call of a public function, and its printing."""

import json
import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterable

import emb2emb_fast as ef
from emb2emb_fast.cli.display import mark_changes, score_table
from emb2emb_fast.errors import InputError


def _read(path: str, options: Namespace) -> list[str]:
    return ef.read_texts(path, options.column, options.encoding, options.format)


def _read_styles(files: Iterable[tuple[str, str]], options: Namespace) -> dict[str, list[str]]:
    """A style that is named again gathers all its files."""
    styles: dict[str, list[str]] = {}
    for style, path in files:
        name = next((known for known in styles if known.casefold() == style.casefold()), style)
        styles.setdefault(name, []).extend(_read(os.path.expanduser(path), options))  # noqa: PTH111 (keeps it a str)
    return styles


def rewrite(options: Namespace) -> None:
    if options.texts and options.input:
        raise InputError("give either texts or --input, not both")
    tally = ef.rewrite_file(
        ef.Rewriter.load(options.model, options.device),
        options.texts or (None if options.input == "-" else options.input),
        None if options.output == "-" else options.output,
        as_json=options.json,
        progress=sys.stderr.isatty() and not (sys.stdout.isatty() and options.output is None),
        **{
            name: getattr(options, name)
            for name in ("column", "encoding", "format", "to", "method", "strength", "beam")
        },
    )
    if tally.failures and not options.json:
        print(
            f"emb2emb: {tally.failures} of {tally.texts} texts may have missed the style; --json marks them",
            file=sys.stderr,
        )


def explain(options: Namespace) -> None:
    path = ef.Rewriter.load(options.model, options.device).explain(options.text, options.to, options.method)
    color = options.color == "always" or (
        options.color == "auto" and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    )
    print("strength  confidence  text")
    for strength, result in path:
        flag = " " if result.success else "!"
        print(f"{strength:8.2f}  {result.confidence:8.3f} {flag}  {mark_changes(result.source, result.text, color)}")


def train(options: Namespace) -> None:
    styles, run, minutes = _read_styles(options.files, options), ef.train, options.minutes
    if minutes is not None and minutes > 0:  # reading the files and importing torch count too
        minutes = max(minutes - (time.monotonic() - options.started) / 60, minutes / 2)
    names = "autoencoder", "preset", "label_free", "seed", "device", "overwrite"
    run(
        styles,
        options.out,
        minutes=minutes,
        progress=not options.quiet,
        **{name: getattr(options, name) for name in names},
    )
    print(options.out)


def evaluate(options: Namespace) -> None:
    judge = None
    if options.judge and all("=" in item for item in options.judge):
        judge = _read_styles((item.split("=", 1) for item in options.judge), options)
    elif options.judge:
        if len(options.judge) > 1:
            raise InputError("--judge takes STYLE=FILE for each style, or the name of one Hugging Face classifier")
        judge = options.judge[0]
    scores = ef.evaluate(
        _read(options.source, options),
        _read(options.output, options),
        [_read(path, options) for path in options.reference],
        judge,
        options.to,
        language_model=options.language_model,
        tokenize=options.tokenize,
        lowercase=options.lowercase,
    )
    print(json.dumps(scores) if options.json else score_table(scores))


def info(options: Namespace) -> None:
    facts = ef.info(options.model)
    if options.json:
        print(json.dumps(facts))
        return
    training = facts.pop("training")
    for name, value in (facts | {f"training {name}": value for name, value in training.items()}).items():
        print(f"{name.replace('_', ' '):30}{', '.join(value) if isinstance(value, list) else value}")
