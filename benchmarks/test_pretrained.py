import random
import subprocess
import sys

import pytest
from baselines import language_models
from harness import on_gpu

import emb2emb_fast as ef

SENTENCES = 128
PROMPTED = 32  # of them, since the language model takes a minute for so many

PEAK_MEMORY = """
import re, sys, emb2emb_fast as ef
ef.Rewriter.load("sentiment").rewrite(sys.stdin.read().splitlines(), to="positive")
print(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
"""


@pytest.fixture(scope="module")
def sentiment():
    if on_gpu():
        pytest.skip("its targets are for two cores")
    pytest.importorskip("transformers", reason="it needs the 'hf' extra")
    rewriter = ef.Rewriter.load("sentiment")
    rewriter.rewrite(["The soup was cold."], to="positive")
    return rewriter


def sample(sentiment, reviews, count):
    """Sentences as people type them, which the rivals need, and their styles."""
    _, texts, styles = reviews
    rows = random.Random(0).sample(range(len(texts)), count)
    return [sentiment._model.typed(texts[at]).text for at in rows], [styles[at] for at in rows]


def afresh(sentiment):
    """It would otherwise remember the last turn's latents."""
    return sentiment.autoencoder._encoder.forget


def test_sentiment_against_generate(race, sentiment, reviews):
    texts, styles = sample(sentiment, reviews, SENTENCES)
    generate = language_models.beam_search_on_the_base()
    assert sum(result.success for result in sentiment.search(texts, to_each=styles)) > 0.6 * len(texts)
    assert generate(texts[:1]) == texts[:1]
    rivals = {"generate, beam 4": lambda: generate(texts)}
    case = f"{reviews[0]}, {len(texts)} sentences"
    race("sentiment", case, lambda: sentiment.rewrite(texts, to_each=styles), rivals, turns=1, before=afresh(sentiment))


def test_one_sentence_against_generate(race, sentiment):
    texts = ["The food was cold and the waiter was rude to us."]
    generate = language_models.beam_search_on_the_base()
    assert sentiment.search(texts, to="positive")[0].success
    assert generate(texts) == texts
    rivals = {"generate, beam 4": lambda: generate(texts)}
    race("sentiment", "one sentence", lambda: sentiment.rewrite(texts, to="positive"), rivals, before=afresh(sentiment))


def test_sentiment_against_a_language_model(race, sentiment, reviews):
    """It needs 10 GB of memory."""
    name, texts, styles = reviews
    negative = name, *zip(*[row for row in zip(texts, styles, strict=True) if row[1] == "positive"], strict=True)
    texts, _ = sample(sentiment, negative, PROMPTED)
    prompted = language_models.prompted()
    assert prompted(["The soup was awful."], "positive")[0].startswith("The soup was")
    rivals = {"SmolLM2-1.7B": lambda: prompted(texts, "positive")}
    case = f"{name}, {len(texts)} sentences"
    race("sentiment", case, lambda: sentiment.rewrite(texts, to="positive"), rivals, turns=1, before=afresh(sentiment))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc, since getrusage would count the parent's peak")
def test_the_peak_of_memory(note, sentiment, reviews):
    lines = "\n".join(reviews[1][:500])
    done = subprocess.run([sys.executable, "-c", PEAK_MEMORY], input=lines, capture_output=True, text=True, check=True)
    gigabytes = int(done.stdout) * 1024 / 1e9
    note(f"sentiment: loading and 500 sentences peak at {gigabytes:.2f} GB")
    assert gigabytes < 2
