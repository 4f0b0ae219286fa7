"""Measures the quality of the bundled model's rewrites; docs/quality.md reports the results.

    python benchmarks/quality.py DATA [--split dev] [--only yelp typed ...]

DATA holds the yelp, yelp_tense, cebab and outputs folders. It needs the 'hf' extra.
"""

import argparse
import itertools
import math
import random
import re
import time
from functools import cache
from pathlib import Path
from statistics import mean

import emb2emb_fast as ef
from emb2emb_fast.experiments.sweep import rewrite_each

STYLES = "negative", "positive"
NEURAL_JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
LANGUAGE_MODEL = "distilbert/distilgpt2"


def as_typed(text):
    text = re.sub(r" ([.,!?;:)%]|n't\b|'(s|m|d|ll|re|ve)\b|'')", r"\1", re.sub(r"([($]|``) ", r"\1", text))
    text = re.sub(r"\bi\b", "I", text.replace("``", '"').replace("''", '"'))
    return text[:1].upper() + text[1:]


def print_row(name, *values):
    print(
        f"| {name} | " + " | ".join(value if isinstance(value, str) else f"{value:.1f}" for value in values) + " |",
        flush=True,
    )


class Report:
    def __init__(self, data, split):
        self.data, self.split, self.rewriter = data, split, ef.Rewriter.load()
        self.neural, self.fluency = ef.NeuralJudge(NEURAL_JUDGE), ef.NeuralLanguageModel(LANGUAGE_MODEL)
        self.sources = self.both_labels(f"sentiment.{split}")
        self.targets = ["positive"] * 500 + ["negative"] * 500
        self.references = [self.both_labels(f"reference{n}") for n in range(4)] if split == "test" else None
        self.ngram = cache(self._train_judge)

    def both_labels(self, name):
        return [text for label in (0, 1) for text in ef.read_texts(self.data / "yelp" / f"{name}.{label}")[:500]]

    def _train_judge(self):
        return ef.NgramJudge(
            {style: ef.read_texts(self.data / "yelp" / f"sentiment.train.{n}") for n, style in enumerate(STYLES)}
        )

    def accuracy(self, judge, outputs, targets):
        return 100 * sum(found == wanted for found, wanted in zip(judge(outputs), targets, strict=True)) / len(outputs)

    def score(self, name, outputs, fluency=True):
        scores = ef.evaluate(self.sources, outputs, self.references, tokenize="none", lowercase=True)
        surprisal, tokens = map(sum, zip(*self.fluency(outputs), strict=True)) if fluency else (0, 1)
        judged = (self.accuracy(judge, outputs, self.targets) for judge in (self.ngram(), self.neural))
        print_row(
            name,
            *judged,
            scores["self_bleu"],
            scores.get("bleu", ""),
            f"{math.exp(surprisal / tokens):.0f}" if fluency else "",
        )

    def yelp(self):
        """N-gram judge, neural judge, self-BLEU, reference BLEU, perplexity."""
        outputs = rewrite_each(self.rewriter, self.sources, self.targets)
        self.score("auto", outputs)
        results = self.rewriter.search(self.sources, to_each=self.targets, n=5)
        print_row("success, %", 100 * mean(result.success for result in results))
        print_row("five distinct rewrites, %", 100 * mean(len(result.alternatives) == 4 for result in results))
        autoencoder = self.rewriter.autoencoder
        self.score("decode(encode(x))", autoencoder.decode(autoencoder.encode(self.sources)), fluency=False)
        for row in sorted(random.Random(0).sample(range(len(outputs)), 10)):
            print_row(self.sources[row], outputs[row])

    def methods(self):
        """The same columns, without perplexity."""
        for method in ("offset", "mean-offset", "fgim", "offset+fgim"):
            self.score(method, rewrite_each(self.rewriter, self.sources, self.targets, method=method), fluency=False)
        for strength in (0.5, 2):
            self.score(
                f"auto, strength {strength}",
                rewrite_each(self.rewriter, self.sources, self.targets, strength=strength),
                fluency=False,
            )

    def rivals(self):
        """The same columns, for the test split."""
        self.score("copy", self.sources)
        for name in ("dualrl", "style_transformer_cond"):
            self.score(name, ef.read_texts(self.data / "outputs" / "yelp" / f"{name}.txt"))

    def typed(self):
        """Yelp capitalised and detokenized: n-gram judge (after tokenizing again), neural judge."""
        outputs = rewrite_each(self.rewriter, [as_typed(text) for text in self.sources], self.targets)
        tokenized = [re.sub(r"(n't|'(s|m|d|ll|re|ve)\b|\.+|[,!?;()$%])", r" \1 ", text.lower()) for text in outputs]
        print_row(
            "typed",
            self.accuracy(self.ngram(), tokenized, self.targets),
            self.accuracy(self.neural, outputs, self.targets),
        )

    def items(self):
        """Short sentences around a name, number or symbol: flipped for the neural judge, and item kept."""
        slots = {
            ("Maria", "Xiomara", "Dr. Patel", "Bob", "DeShawn"): (
                "{} was {}.",
                "Our server {} was so {}!",
                "I thought {} was {} today.",
            ),
            ("Olive Garden", "Joe's Diner", "KFC", "Café Zoë", "Sushi99"): (
                "The food at {} is {}.",
                "{} has {} service.",
                "Lunch at {} was {}",
            ),
            ("$12.99", "2nd", "7:30pm", "#4", "16-inch"): ("The {} special was {}.", "My {} order tasted {}!"),
            ("🍕", "(see www.example.com/menu)", "@joes_pizza", "& salad", "w/ 50% off"): (
                "The pizza {} was {}.",
                "Their pasta {} is {}",
            ),
        }
        opinions = {
            "positive": ("terrible", "awful", "horrible", "disappointing"),
            "negative": ("great", "amazing", "wonderful", "excellent"),
        }
        cases = [
            (template.format(item, word), item, to)
            for to, words in opinions.items()
            for items, templates in slots.items()
            for item, template, word in itertools.product(items, templates, words)
        ]
        texts, items, targets = zip(*cases, strict=True)
        outputs = rewrite_each(self.rewriter, texts, targets)
        kept = 100 * sum(item in output for item, output in zip(items, outputs, strict=True)) / len(cases)
        print_row(f"{len(cases)} sentences", self.accuracy(self.neural, outputs, targets), kept)

    def cebab(self):
        """Reviews rated 1 or 2, made positive: neural judge, self-BLEU, and the judge on the sources."""
        path = self.data / "cebab" / f"{self.split}.csv"
        texts = [
            text
            for text, rating in zip(ef.read_texts(path), ef.read_texts(path, "rating"), strict=True)
            if rating in ("1", "2")
        ]
        scores = ef.evaluate(texts, self.rewriter.rewrite(texts, "positive"), judge=self.neural, to="positive")
        print_row(f"{len(texts)} reviews", scores["accuracy"], scores["self_bleu"], scores["copy"]["accuracy"])

    def tense(self):
        """On the bundled autoencoder: seconds of training, n-gram judge, self-BLEU, and the judge on the sources."""
        train, test = (
            {tense: ef.read_texts(self.data / "yelp_tense" / f"tense.{part}.{tense}") for tense in ("past", "present")}
            for part in ("train", "test")
        )
        start = time.monotonic()
        rewriter = ef.train(train, autoencoder="bundled", minutes=1.8, progress=False)
        seconds = time.monotonic() - start
        rows = slice(-500, None) if self.split == "dev" else slice(500)  # this corpus has no dev files
        sources, targets = test["past"][rows] + test["present"][rows], ["present"] * 500 + ["past"] * 500
        outputs = rewrite_each(rewriter, sources, targets)
        scores = ef.evaluate(sources, outputs, judge=train, to=targets, tokenize="none")
        print_row("tense", seconds, scores["accuracy"], scores["self_bleu"], scores["copy"]["accuracy"])
        for row in sorted(random.Random(0).sample(range(len(outputs)), 10)):
            print_row(sources[row], outputs[row])


if __name__ == "__main__":
    parts = "yelp", "methods", "rivals", "typed", "items", "cebab", "tense"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    report = Report(options.data, options.split)
    for part in options.only:
        if part != "rivals" or options.split == "test":
            print(f"\n{part}: {getattr(report, part).__doc__}")
            getattr(report, part)()
