"""Describe this installation and a model."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

import emb2emb_fast as ef
from emb2emb_fast.cli import flags

_ROW = "{:34}{:14}{:>11}{:>11}{:>12}  {}"


def add_flags(parser: ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--model", metavar="DIR")
    subject.add_argument("--check-gpu", action="store_true", help="test and time each GPU kernel, and say which are on")
    flags.add_revision_flag(parser)
    parser.add_argument("--json", action="store_true")


def run(options: Namespace) -> None:
    if options.check_gpu:
        _check_gpu(options.json)
        return
    facts = ef.info(options.model, revision=options.revision)
    if options.json:
        print(json.dumps(facts))
        return
    training = facts.pop("training")
    _print(facts | {f"training {name}": value for name, value in training.items()})


def _check_gpu(as_json: bool) -> None:
    from emb2emb_fast.selfcheck.report import check_gpu, describe_gpu

    facts = describe_gpu()
    if as_json:
        print(json.dumps(facts | {"findings": [finding._asdict() for finding in check_gpu()]}))
        return
    _print(facts)
    print("\n" + _ROW.format("operation", "kernel", "size", "kernel ms", "PyTorch ms", "verdict"), flush=True)
    for operation, kernel, size, own, other, verdict in check_gpu():
        figures = ("", "", "") if size is None else (f"{size:,}", f"{own:.3f}", f"{other:.3f}")
        print(_ROW.format(operation, kernel, *figures, verdict), flush=True)


def _print(facts: Mapping[str, object]) -> None:
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):30}{', '.join(value) if isinstance(value, list) else value}")
