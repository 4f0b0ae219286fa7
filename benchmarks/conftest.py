import itertools
import random

import harness
import pytest

import emb2emb_fast as ef

_ROWS = []


@pytest.fixture
def race(benchmark):
    return lambda *arguments, **options: _ROWS.append(harness.race(benchmark, *arguments, **options))


@pytest.fixture(scope="session")
def rewriter():
    return ef.Rewriter.load()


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


def pytest_terminal_summary(terminalreporter):
    if _ROWS:
        terminalreporter.section("a rival's time over ours")
        for line in (harness.machine(), "", *harness.table(_ROWS)):
            terminalreporter.line(line)
