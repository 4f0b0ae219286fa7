"""One kernel's verdict: is it right however it is launched, and how fast is it beside PyTorch?"""

import statistics
import time
from collections.abc import Callable

import torch

from emb2emb_fast.ops import backends, graphs
from emb2emb_fast.ops.catalogue import FLOOR
from emb2emb_fast.ops.supervisor import Timing, Verdict, cause
from emb2emb_fast.selfcheck.guards import Guards
from emb2emb_fast.selfcheck.problems import Case, Problem, Results, WrongResult, require

_DAY = 24 * 3600
_WARM_UP_CALLS = 5  # enough to compile a kernel and to capture any graph
_FEWEST_TURNS, _MOST_TURNS = 3, 25
_SECONDS = 0.3  # for the turns beyond the fewest


def judge(case: Case, kernel: str) -> Verdict:
    torch.manual_seed(0)
    timings, name = [], "its first problem"
    try:
        with torch.device("cuda"):  # only while they are set, since it slows every call
            problems = list(case.awkward(kernel))
        for problem in problems:
            name = problem.name
            _try_every_way(problem, kernel)
        for size in case.sizes:
            with torch.device("cuda"):
                problem = case.typical(size)
            name = problem.name
            timings.append(Timing(size, *_race(problem, kernel)))
    except WrongResult as error:
        return Verdict(f"wrong: on {name}, {error}")
    except Exception as error:
        if "out of memory" in cause(error) or "ALLOC_FAILED" in cause(error):  # says nothing of the kernel
            return Verdict.for_now(f"not checked: {cause(error)}")
        return Verdict.for_now(f"failed: {cause(error)}", _DAY)  # a missing compiler or a full disk may be mended
    return Verdict(timings=tuple(timings))


def _try_every_way(problem: Problem, kernel: str) -> None:
    """Between guards, on a stream of its own, and replayed from a graph."""

    def run() -> Results:
        with backends.forcing(kernel):
            return problem.run()

    with Guards() as guards:
        results = run()
    torch.cuda.synchronize()
    require(guards.are_intact(), "it wrote outside a tensor")
    problem.verify(results)

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(2):  # the second finds what the first has kept
            problem.verify(run())
    torch.cuda.synchronize()

    if problem.can_be_captured:
        captured: list[torch.Tensor] = []
        graph = graphs.capture(lambda: captured.extend(run()))
        for _ in range(2):  # the second finds the counters as the first has left them
            graph.replay()
            problem.verify(captured)


def _race(problem: Problem, kernel: str) -> tuple[float, float]:
    """The kernel's and the floor's median milliseconds, with Python's share. They take turns, to share any noise."""
    for backend in FLOOR, kernel:
        with backends.forcing(backend):
            for _ in range(_WARM_UP_CALLS):
                results = problem.run()
    problem.verify(results)

    times: dict[str, list[float]] = {kernel: [], FLOOR: []}
    end = time.perf_counter() + _SECONDS
    for turn in range(_MOST_TURNS):
        if turn >= _FEWEST_TURNS and time.perf_counter() > end:
            break
        for backend, own in times.items():
            with backends.forcing(backend):
                own.append(_milliseconds(problem.run))
    return statistics.median(times[kernel]), statistics.median(times[FLOOR])


def _milliseconds(function: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    function()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)
