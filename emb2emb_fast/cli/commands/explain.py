"""Show one text's path from a weak rewrite to a strong one."""

import os
import sys
from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.cli.commands.rewrite import GUIDANCE, add_target_flags
from emb2emb_fast.text.differences import stretches


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT")
    add_target_flags(parser)
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")


def run(options: Namespace) -> None:
    rewriter = ef.Rewriter.load(options.model, options.device, revision=options.revision)
    path = rewriter.explain(options.text, options.to, options.method, **flags.chosen(options, *GUIDANCE))
    color = options.color == "always" or (
        options.color == "auto" and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    )
    print("strength  confidence  text")
    for strength, result in path:
        flag = " " if result.success else "!"
        print(f"{strength:8.2f}  {result.confidence:8.3f} {flag}  {mark_changes(result, color)}")


def mark_changes(result: "ef.Rewrite", color: bool) -> str:
    """The text on one line, with what was removed in red or [-...-], and what was added in green or {+...+}."""
    removed, added = ("\x1b[31;9m{}\x1b[0m", "\x1b[32;1m{}\x1b[0m") if color else ("[-{}-]", "{{+{}+}}")
    forms = {"kept": "{}", "removed": removed, "added": added}
    return "".join(forms[kind].format(stretch) for kind, stretch in stretches(result.source, result.edits))
