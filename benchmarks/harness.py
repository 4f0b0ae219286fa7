"""Times our code and its rivals in turns, so that a busy moment on the machine slows them alike."""

import platform
import re
import statistics
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

import emb2emb_fast as ef
from emb2emb_fast.experiments.charts import new_figure

_TURN_SECONDS = 0.05


@dataclass
class Row:
    group: str  # rows of one group share a geometric mean
    case: str
    seconds: float
    spread: float  # the interquartile range over the median
    ratios: dict  # by column: the fastest such rival's time over ours, and its name
    limit: float | None


def on_gpu():
    return torch.get_default_device().type == "cuda"


def _time(function):
    wait = torch.cuda.synchronize if on_gpu() else bool
    wait()
    start = time.perf_counter()
    function()
    wait()
    return time.perf_counter() - start


def _turn(function, before=None):
    """The median of as many calls as fit in a turn."""
    times = []
    while sum(times) < _TURN_SECONDS:
        if before:
            before()
        times.append(_time(function))
    return statistics.median(times)


@cache
def peaks():
    """This machine's best measured FLOP/s in torch's float32 product, and bytes/s in a copy."""
    size = 8192 if on_gpu() else 1024
    a, b = torch.randn(2, size, size)
    out = torch.empty_like(a)
    flops = 2 * size**3 / min(_time(lambda: torch.mm(a, b, out=out)) for _ in range(30))
    return flops, 2 * a.nbytes / min(_time(lambda: out.copy_(a)) for _ in range(100))


def race(benchmark, group, case, ours, rivals, flops=0, traffic=0, turns=7, before=None):
    """`rivals` maps "column" or "column: variant" to a function. `before` runs, untimed, ahead of each call of ours.

    Every contender must have run once already. A ratio sets a rival's turn against ours just before and after it.
    """
    own, ratios_by_rival = [], {name: [] for name in rivals}
    for _ in range(turns):
        own.append(_turn(ours, before))
        for name, rival in rivals.items():
            theirs = _turn(rival)
            own.append(_turn(ours, before))
            ratios_by_rival[name].append(theirs / statistics.mean(own[-2:]))
    benchmark.pedantic(lambda: _time(ours), setup=before, rounds=turns)  # for its own saving and comparing

    ratios = {}
    for name, measured in ratios_by_rival.items():
        column, _, variant = name.partition(": ")
        benchmark.extra_info[name] = ratio = statistics.median(measured)
        ratios[column] = min(ratios.get(column, (ratio, variant)), (ratio, variant))
    low, seconds, high = statistics.quantiles(own, method="inclusive")
    limit = max(flops / peaks()[0], traffic / peaks()[1]) / seconds if flops or traffic else None
    return Row(group, case, seconds, (high - low) / seconds, ratios, limit)


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    flops, bandwidth = peaks()
    name = f"{model[1] if model else platform.machine()}, {ef.info()['instruction_set']} kernels"
    name = torch.cuda.get_device_name() if on_gpu() else f"{name}, {torch.get_num_threads()} threads"
    return f"{name}, torch {torch.__version__}, float32; peaks {flops / 1e9:.0f} GFLOP/s and {bandwidth / 1e9:.0f} GB/s"


def plot(rows, path):
    """Our time against the batch's size, a line for each kind of case."""
    curves = {}
    for row in rows:
        if found := re.fullmatch(r"(.*?),? ?batch (\d+)", row.case):
            curves.setdefault(f"{row.group} {found[1]}", []).append((int(found[2]), 1e3 * row.seconds))
    axes = new_figure().subplots()
    for name, points in curves.items():
        axes.loglog(*zip(*points, strict=True), "o-", label=name)
    axes.set(xlabel="Batch", ylabel="Milliseconds")
    axes.figure.legend(loc="outside right upper", fontsize="x-small")
    axes.figure.savefig(path)


def table(rows):
    """Markdown: a table for each set of rivals."""
    by_group, by_rivals = {}, {}
    for row in rows:
        by_group.setdefault(row.group, []).append(row)
    for members in by_group.values():
        by_rivals.setdefault(frozenset(name for row in members for name in row.ratios), []).extend(members)
    return [line for members in by_rivals.values() for line in (*_table(members), "")]


def _table(rows):
    """Each case, and each group's geometric mean."""
    columns = list(dict.fromkeys(column for row in rows for column in row.ratios))
    lines = [["Case", "Ours (ms)", "Spread", *columns, "Of limit"]]
    for group in dict.fromkeys(row.group for row in rows):
        members = [row for row in rows if row.group == group]
        for row in members:
            cells = [f"{row.ratios[c][0]:.2f}× {row.ratios[c][1]}".strip() if c in row.ratios else "" for c in columns]
            limit = f"{row.limit:.0%}" if row.limit else ""
            lines.append([f"{group}, {row.case}", f"{1e3 * row.seconds:.2f}", f"{row.spread:.0%}", *cells, limit])
        if len(members) > 1:
            ratios = ([row.ratios[column][0] for row in members if column in row.ratios] for column in columns)
            means = [f"{statistics.geometric_mean(values):.2f}×" if values else "" for values in ratios]
            lines.append([f"{group}: geometric mean", "", "", *means, ""])
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return [
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)) + " |" for line in lines
    ]
