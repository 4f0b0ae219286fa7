import dataclasses
import itertools
import json
import random
from pathlib import Path

import harness
import pytest
import torch

import emb2emb_fast as ef

_ROWS = []
_NOTES = []


def pytest_generate_tests(metafunc):
    """`rows` is each batch size of the device's targets."""
    if "rows" in metafunc.fixturenames:
        on_cpu, option = getattr(metafunc.module, "CPU_ROWS", [64, 1000]), metafunc.config.getoption
        sizes = on_cpu if option("--device") == "cpu" else [64, 1000, 16_000]
        metafunc.parametrize("rows", [5] if option("--rehearse") else sizes)


@pytest.fixture(scope="session", autouse=True)
def device(request):
    name = request.config.getoption("--device")
    if name != "cpu":  # a default device slows every call a little, ours and the rivals' alike
        torch.set_default_device(name)
        torch.backends.cudnn.allow_tf32 = False  # or the rivals' LSTMs would be coarser than float32
    if request.config.getoption("--rehearse"):
        harness.peaks = lambda: (1e12, 1e12)
    return name


@pytest.fixture
def race(benchmark, pytestconfig):
    def run(*arguments, **options):
        options |= {"turns": 1} if pytestconfig.getoption("--rehearse") else {}
        _ROWS.append(row := harness.race(benchmark, *arguments, **options))
        if path := pytestconfig.getoption("--record"):
            with Path(path).open("a") as file:
                print(json.dumps(dataclasses.asdict(row)), file=file)

    return run


@pytest.fixture
def note():
    """Prints a line under the table, for a figure that is no time."""
    return _NOTES.append


@pytest.fixture(scope="session")
def rewriter(device):
    return ef.Rewriter.load(device=device)


@pytest.fixture(scope="session")
def reviews(shared):
    """A name for 1,000 sentences, the sentences, and the style to give each: Yelp's test set if it is here."""
    try:
        negative, positive = (ef.read_texts(shared(f"data/yelp/sentiment.test.{label}")) for label in (0, 1))
        name = "Yelp test"
    except pytest.skip.Exception:
        negative, positive = _invent(["rude", "cold", "awful", "dirty"]), _invent(["great", "fresh", "lovely", "clean"])
        name = "made-up reviews"
    return name, negative + positive, ["positive"] * len(negative) + ["negative"] * len(positive)


def _invent(opinions):
    things = ["the food", "our waiter", "the pizza", "this place", "the patio", "my salad", "the service"]
    endings = [".", "again .", "when we came for lunch .", "and the drinks were too .", "as it always is on sunday ."]
    sentences = itertools.product(things, ["was", "is"], ["very", "really", "so"], opinions, endings)
    return random.Random(0).sample([" ".join(words) for words in sentences], 500)


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--plot"):
        harness.plot(_ROWS, config.getoption("--plot"))
    if _ROWS:
        terminalreporter.section("a rival's time over ours")
        for line in (harness.machine(), "", *harness.table(_ROWS)):
            terminalreporter.line(line)
    for line in _NOTES:
        terminalreporter.line(line)
