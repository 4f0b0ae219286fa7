"""Describe this installation and a model."""

import json
from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="DIR")
    parser.add_argument("--json", action="store_true")


def run(options: Namespace) -> None:
    facts = ef.info(options.model)
    if options.json:
        print(json.dumps(facts))
        return
    training = facts.pop("training")
    for name, value in (facts | {f"training {name}": value for name, value in training.items()}).items():
        print(f"{name.replace('_', ' '):30}{', '.join(value) if isinstance(value, list) else value}")
