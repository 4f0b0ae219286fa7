"""Draw each method's curve of accuracy against self-BLEU, as a PNG and an HTML report."""

import sys
from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.cli.commands.evaluate import add_scoring_flags, read_scoring, scoring_paths
from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.tables import curve_rows, markdown
from emb2emb_fast.text.limits import filled_length


def add_flags(parser: ArgumentParser) -> None:
    many: dict = {"action": "extend", "nargs": "+"}
    parser.add_argument("--source", **many, required=True, metavar="FILE", help="several are joined in order")
    parser.add_argument("--to", **many, required=True, metavar="STYLE", help="one for each source file")
    parser.add_argument("--out", required=True, metavar="DIR", help="gets sweep.png, sweep.html and sweep.json")
    parser.add_argument("--method", **many, help="default: all that the model has")
    parser.add_argument("--strength", **many, type=float, help="default: 0.25 0.5 0.75 1 1.5 2")
    parser.add_argument(
        "--rival", **many, type=flags.named_file, default=[], metavar="NAME=FILE", help="another system's rewrites"
    )
    add_scoring_flags(parser)
    flags.add_model_flags(parser)


def run(options: Namespace) -> None:
    if len(options.to) not in (1, len(options.source)):
        raise InputError(f"give one --to, or one for each of the {len(options.source)} source files")
    files = flags.Files(options, [*options.source, *(path for _, path in options.rival), *scoring_paths(options)])
    sources = [files.read(path) for path in options.source]
    rivals, scoring = files.read_styles(options.rival), read_scoring(options, files)
    # Blank lines at the end of a source file are no texts, unless the other files have lines for them.
    if not any(len(texts) == sum(map(len, sources)) for texts in [*rivals.values(), *scoring["references"]]):
        sources = [texts[: filled_length(texts)] for texts in sources]
    result = ef.sweep(
        ef.Rewriter.load(options.model, options.device, revision=options.revision),
        [text for texts in sources for text in texts],
        [to for to, texts in zip(options.to * len(sources), sources, strict=False) for _ in texts],
        out=options.out,
        methods=options.method,
        rivals=rivals,
        progress=sys.stderr.isatty(),
        **scoring,
        **{"strengths": options.strength} if options.strength else {},
    )
    print(markdown(curve_rows(result["curves"]) | result["points"]))
