"""Show one text's path from a weak rewrite to a strong one."""

import os
import re
import sys
from argparse import ArgumentParser, Namespace
from difflib import SequenceMatcher

import emb2emb_fast as ef
from emb2emb_fast.cli.commands.rewrite import add_goal_flags

_PIECE = re.compile(r"[\w'’]+|\s+|.")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT")
    add_goal_flags(parser)
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")


def run(options: Namespace) -> None:
    path = ef.Rewriter.load(options.model, options.device).explain(options.text, options.to, options.method)
    color = options.color == "always" or (
        options.color == "auto" and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    )
    print("strength  confidence  text")
    for strength, result in path:
        flag = " " if result.success else "!"
        print(f"{strength:8.2f}  {result.confidence:8.3f} {flag}  {mark_changes(result.source, result.text, color)}")


def mark_changes(source: str, text: str, color: bool) -> str:
    """`text` on one line, with what was removed in red or [-...-], and what was added in green or {+...+}."""
    removed, added = ("\x1b[31;9m{}\x1b[0m", "\x1b[32;1m{}\x1b[0m") if color else ("[-{}-]", "{{+{}+}}")
    old, new = (_PIECE.findall(_CONTROL.sub(" ", version)) for version in (source, text))
    parts = []
    for tag, a, b, c, d in SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            parts += new[c:d]
        else:
            parts += [
                form.format("".join(pieces)) for form, pieces in ((removed, old[a:b]), (added, new[c:d])) if pieces
            ]
    return "".join(parts)
