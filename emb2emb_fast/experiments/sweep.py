"""Each method's trade-off between accuracy and self-BLEU."""

import json
import random
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from tqdm import tqdm

from emb2emb_fast import Rewriter
from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.scorer import Judging, Scorer
from emb2emb_fast.evaluation.tables import curve_rows
from emb2emb_fast.experiments import charts, report
from emb2emb_fast.text.files import PathLike, atomic_write, make_folder
from emb2emb_fast.text.limits import check_texts

_EXAMPLES = 50


def rewrite_each(rewriter: Rewriter, texts: Sequence[str], targets: Sequence[str], **settings: Any) -> list[str]:
    """Rewrite every text toward its own target."""
    return rewriter.rewrite(texts, to_each=targets, n=None, **settings)


def sweep(
    rewriter: Rewriter,
    sources: Sequence[str],
    to: str | Sequence[str],
    judge: Judging,
    out: PathLike | None = None,
    *,
    methods: Sequence[str] | None = None,
    strengths: Sequence[float] = (0.25, 0.5, 0.75, 1, 1.5, 2),
    rivals: Mapping[str, Sequence[str]] | None = None,
    references: Sequence[Sequence[str]] | None = None,
    tokenize: str = "13a",
    lowercase: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Score each method at each strength, as "curves", and the copy and any rivals as "points".

    Args:
        rewriter: The model.
        sources: The texts to rewrite.
        to: One target, or one for each source. For "aspect=value" the judge must know the value.
        judge: As for `evaluate`.
        out: A folder for sweep.png, sweep.html and sweep.json. The page's examples are at the strength nearest to 1.
        methods: By default all of the model's.
        strengths: The points of each curve.
        rivals: Each other system's name, and its text for each source.
        references: As for `evaluate`, and so are `tokenize`, `lowercase` and `progress`.
    """
    sources = check_texts(sources, "sources")
    rivals = {name: check_texts(texts, name) for name, texts in (rivals or {}).items()}
    targets = [to] * len(sources) if isinstance(to, str) else check_texts(to, "to")
    methods, strengths = list(dict.fromkeys(methods or rewriter.methods)), sorted(set(strengths))
    if not strengths or judge is None or not rewriter.styles:
        raise InputError("a sweep needs a model of styles, a judge, and at least one strength")
    if clash := rivals.keys() & {"copy", *methods}:
        raise InputError(f"a rival may not be called {min(clash)!r}")
    for target, method, strength in product(set(targets), methods, strengths):
        rewriter.rewrite([], target, method, strength)  # checks the settings, before the judge trains
    if out is not None:
        charts.new_figure()
        report.check_vacant(Path(out), "sweep", ("html", "png"))
    values = [target.partition("=")[2] or target for target in targets]
    scorer = Scorer(sources, references, judge, values, None, tokenize, lowercase, rivals)
    sources, targets = scorer.sources, targets[: len(scorer.sources)]  # without blank lines at the end
    rivals = {name: scorer.aligned(texts, name) for name, texts in rivals.items()}
    folder = None if out is None else make_folder(out)

    usual, shown = min(strengths, key=lambda strength: abs(strength - 1)), {}
    curves: dict[str, list[dict[str, Any]]] = {method: [] for method in methods}
    for method, strength in tqdm(list(product(methods, strengths)), "sweep", disable=not progress):
        outputs = rewrite_each(rewriter, sources, targets, method=method, strength=strength)
        curves[method].append({"strength": strength, **scorer(outputs)})
        if strength == usual:
            shown[method] = outputs
    points = {name: scorer(texts) for name, texts in (rivals | {"copy": sources}).items()}
    result = {"curves": curves, "points": points, "count": len(sources), "bleu_signature": scorer.signature}
    if folder:
        _write(folder, result, usual, _examples(scorer, targets, shown | rivals))
    return result


def _examples(scorer: Scorer, targets: Sequence[str], outputs: Mapping[str, Sequence[str]]) -> list[report.Example]:
    judged = {name: list(zip(texts, scorer.hits(texts) or (), strict=True)) for name, texts in outputs.items()}
    rows = sorted(random.Random(0).sample(range(len(targets)), min(_EXAMPLES, len(targets))))
    return [report.Example(scorer.sources[row], targets[row], {n: j[row] for n, j in judged.items()}) for row in rows]


def _write(folder: Path, result: dict[str, Any], usual: float, examples: Sequence[report.Example]) -> None:
    curves, png = result["curves"], charts.chart(result["curves"], result["points"])
    note = f"{result['count']:,} texts; BLEU signature {result['bleu_signature']}."
    page = report.page(png, curve_rows(curves, usual) | result["points"], curve_rows(curves), examples, note)
    for suffix, content in {"json": json.dumps(result, indent=1).encode(), "png": png, "html": page.encode()}.items():
        with atomic_write(folder / f"sweep.{suffix}") as file:
            file.write(content)
