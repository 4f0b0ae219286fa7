"""Running one experiment by name."""

import json
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from emb2emb_fast.devices import usable_device
from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.tables import markdown
from emb2emb_fast.experiments import charts, report
from emb2emb_fast.experiments.names import EXPERIMENTS
from emb2emb_fast.experiments.workbench import SCALES, Findings, Workbench
from emb2emb_fast.randomness import own_random_state
from emb2emb_fast.text.files import PathLike, atomic_write, make_folder


def reproduce(
    name: str,
    data: PathLike,
    out: PathLike = "reproductions",
    scale: str = "small",
    device: str | torch.device | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Run one of the papers' experiments, and return its "rows" and "curves".

    Args:
        name: One that `emb2emb reproduce --help` lists, such as "yelp" or "wikilarge".
        data: The folder of corpora, as docs/corpora.md lays it out.
        out: Its folder `scale` gets the results as JSON, Markdown and a PNG. It keeps every model too, so a run that
            was stopped goes on, and experiments share what they have in common.
        scale: "small" suits a CPU, and "paper" has the papers' autoencoders and sizes.
        device: A torch device.
        progress: Show training's progress on standard error.
    """
    for what, given, known in ("experiment", name, EXPERIMENTS), ("scale", scale, SCALES):
        if given not in known:
            raise InputError(f"unknown {what} {given!r}; choose from {', '.join(known)}")
    if not Path(data).is_dir():
        raise InputError(f"there is no data folder at {data}")
    charts.new_figure()  # fails now if it must, and not after the training
    target, folder = usable_device(device), make_folder(Path(out) / scale)
    report.check_vacant(folder, name, ("md", "png"))
    _check_same_data(folder, Path(data))
    module, function, *arguments = EXPERIMENTS[name]
    experiment = getattr(import_module(f"emb2emb_fast.experiments.{module}"), function)
    with own_random_state(target):
        findings: Findings = experiment(Workbench(Path(data), folder, SCALES[scale], target, progress), *arguments)

    result = asdict(findings)
    contents = {"json": json.dumps(result, indent=1).encode(), "md": (markdown(findings.rows) + "\n").encode()}
    if findings.curves:
        contents["png"] = charts.chart(findings.curves, findings.published, *findings.axes)
    for suffix, content in contents.items():
        with atomic_write(folder / f"{name}.{suffix}") as file:
            file.write(content)
    return result


def _check_same_data(folder: Path, data: Path) -> None:
    mark, path = folder / "data-folder", bytes(data.resolve())
    if not mark.exists():
        with atomic_write(mark) as file:
            file.write(path)
    if mark.read_bytes() != path:
        raise InputError(
            f"{folder} holds results for other data; choose another --out, or delete {mark} if it has moved"
        )
