"""Train a model on examples of each style, on a labelled table, or on pairs."""

import time
from argparse import ArgumentParser, Namespace

import emb2emb_fast as ef
from emb2emb_fast.cli import flags
from emb2emb_fast.errors import InputError

_SETTINGS = (
    *("no_label", "unstated", "language", "epochs", "seed", "overwrite", "readings", "only_checker"),
    *("autoencoder", "preset", "label_free", "plain", "fixed_embeddings", "cell", "layers", "latent_size"),
    *("teacher", "teacher_pairs"),
    *("system", "mapping", "mapping_layers", "style_weight", "adversarial_weight"),
)


def add_flags(parser: ArgumentParser) -> None:
    data = parser.add_argument_group("what to learn from")
    data.add_argument("files", nargs="*", type=flags.named_file, metavar="STYLE=FILE", help="examples of each style")
    data.add_argument("--table", metavar="FILE", help="a table with a text column and label columns")
    data.add_argument("--label", action="extend", nargs="+", metavar="COLUMN", help="the label columns of the table")
    data.add_argument(
        "--no-label", action="append", metavar="VALUE", help='counts as empty (default: "no majority", n/a)'
    )
    data.add_argument("--unstated", action="append", metavar="VALUE", help="the text does not say (default: unknown)")
    data.add_argument(
        "--pairs", nargs=2, metavar=("SOURCES", "TARGETS"), help="two files, line for line, or two columns of --table"
    )
    data.add_argument("--pair-styles", metavar="STYLES", help="a third file or column: the style of each target")
    data.add_argument("--unlabelled", action="append", default=[], metavar="FILE", help="more text for the autoencoder")
    data.add_argument(
        "--readings", metavar="FILE", help="a reader's verdicts, for the checker: source, rewrite, verdict and style"
    )
    data.add_argument("--language", metavar="CODE", help="picks the text rules, as en or de (default: guessed)")

    parser.add_argument("--out", required=True, metavar="DIR", help="the model folder; a killed run resumes from it")
    parser.add_argument("--minutes", type=float, metavar="N", help="a time budget for the whole run")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--device", help="a torch device (default: cpu)")
    parser.add_argument("--overwrite", action="store_true", help="replace the model or unfinished run in --out")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    flags.add_file_flags(parser)

    model = parser.add_argument_group("the autoencoder")
    model.add_argument(
        "--autoencoder",
        metavar="DIR",
        help='"pretrained" or pretrained:NAME for a frozen denoiser; that of a model folder or "bundled"; or hf:NAME',
    )
    model.add_argument("--only-checker", action="store_true", help="of a model with a trained checker, train just that")
    model.add_argument("--preset", help="auto (default: sized to the corpus), small, standard, rotary, paper or wang")
    model.add_argument("--epochs", type=float, metavar="N", help="its passes over the text, at most")
    model.add_argument("--label-free", action="store_true", help="never show it the styles")
    model.add_argument("--plain", action="store_true", help="the papers' methods alone, without blank and fill")
    model.add_argument("--fixed-embeddings", action="store_true", help="token vectors from co-occurrence counts")
    model.add_argument("--cell", help="lstm or gru; for the wang preset, gru adds one before the sum")
    model.add_argument("--layers", type=int, metavar="N")
    model.add_argument("--latent-size", type=int, metavar="N")

    teacher = parser.add_argument_group("a teacher, which makes pairs of unpaired styles for a pretrained denoiser")
    teacher.add_argument("--teacher", metavar="MODEL", help="an instruction-tuned language model, or an emb2emb model")
    teacher.add_argument("--teacher-pairs", type=int, metavar="N", help="how many rewrites to keep (default: 2500)")

    mapping = parser.add_argument_group("the mapping")
    mapping.add_argument(
        "--system", help="for pairs: emb2emb (default), s2s-scratch, s2s-pretrain, s2s-mlp or s2s-freeze"
    )
    mapping.add_argument("--mapping", help="offsetnet (default), mlp or resnet")
    mapping.add_argument("--mapping-layers", type=int, metavar="N")
    mapping.add_argument(
        "--style-weight", type=float, metavar="W", help="the classifier's share of its loss (default: 0.5)"
    )
    mapping.add_argument("--adversarial-weight", type=float, metavar="W", help="default: 0.008, and for pairs 0.032")


def run(options: Namespace) -> None:
    if not (options.files or options.table or options.pairs or options.unlabelled):
        raise InputError("give STYLE=FILE for each style, or --table, --pairs or --unlabelled")
    if bool(options.table) != bool(options.label) and not (options.table and options.pairs):
        raise InputError("--table goes with --label, which names its label columns, or with --pairs of two columns")
    pairs_are_columns = options.table and not (options.label and options.teacher)
    if pairs_are_columns and options.pairs and (options.label or (options.column and not options.unlabelled)):
        raise InputError("--pairs names both columns of --table, so --label and --column cannot apply")
    if options.pair_styles and not options.pairs:
        raise InputError("--pair-styles goes with --pairs")
    pairs = [*options.pairs, options.pair_styles] if options.pair_styles else options.pairs
    pair_files = [] if pairs_are_columns else pairs or []
    paths = [*(path for _, path in options.files), *pair_files, *options.unlabelled]
    files = flags.Files(options, [*paths, options.table] if options.table else paths)

    train, minutes = ef.train, options.minutes
    if minutes is not None and minutes > 0:  # importing torch counts too
        minutes = max(minutes - (time.monotonic() - options.started) / 60, minutes / 2)
    train(
        {style: files.stream(*paths) for style, paths in flags.by_style(options.files).items()} or None,
        options.out,
        table=options.table and files.request(options.table),
        labels=options.label,
        pairs=[files.stream(path) for path in pair_files] or pairs,
        unlabelled=files.stream(*options.unlabelled),
        minutes=minutes,
        device=options.device,
        distributed=flags.distributed(),
        progress=not options.quiet,
        **{name: value for name, value in flags.chosen(options, *_SETTINGS).items() if value is not None},
    )
    if flags.leads():
        print(options.out)
