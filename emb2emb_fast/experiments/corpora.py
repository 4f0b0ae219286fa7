"""The experiments' corpora, in the folders that docs/corpora.md lays out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.limits import filled_length
from emb2emb_fast.text.records import read_texts

_STYLES = {"yelp": ("negative", "positive"), "amazon": ("negative", "positive"), "captions": ("humorous", "romantic")}
_NEAR = 0.8  # the Jaccard similarity of two word sets
_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}
_BRACKET_NAME = re.compile("|".join(_BRACKETS))
_NAMING = str.maketrans({bracket: f" {name} " for name, bracket in _BRACKETS.items()})


@dataclass(frozen=True)
class Split:
    sources: list[str]
    references: list[list[str]]
    targets: list[str]  # the style that each source is to get; empty for pairs


def style_examples(data: Path, corpus: str, most: int | None = None) -> dict[str, list[str]]:
    """The first `most` training sentences of each style."""
    files = (data / corpus / f"sentiment.train.{label}" for label in (0, 1))
    return {style: read_texts(path)[:most] for style, path in zip(_STYLES[corpus], files, strict=True)}


def style_split(data: Path, corpus: str, part: str) -> Split:
    """The sentences of label 0 and then those of label 1, each aimed at the other style.

    Captions' references are all in its dev files, so the last training sentences stand in for those.
    """
    folder, sources, references, targets = data / corpus, [], [], []
    for label, target in enumerate(reversed(_STYLES[corpus])):
        if part == "dev":
            name = f"sentiment.{'train' if corpus == 'captions' else 'dev'}.{label}"
            own = read_texts(folder / name)[-500:]
        elif corpus == "yelp":
            own = read_texts(folder / f"sentiment.test.{label}")
            references += read_texts(folder / f"reference0.{label}")
        else:  # Amazon's references are in another order than its test files
            rows = [line.split("\t") for line in read_texts(folder / f"reference.{label}")]
            if any(len(row) < 2 for row in rows):
                raise InputError(f"each line of {folder / f'reference.{label}'} needs a source, a tab and a reference")
            own = [row[0] for row in rows]
            references += [row[1] for row in rows]
        sources += own
        targets += [target] * len(own)
    return Split(sources, [references] if references else [], targets)


def turkcorpus(data: Path, part: str, most: int | None = None) -> Split:
    sources, *references = (texts[:most] for texts in _aligned_files(data / "turkcorpus", part))
    return Split(sources, references, [])


def asset_dev(data: Path) -> Split:
    """Lower-cased, as TurkCorpus is."""
    sources, *references = ([text.lower() for text in texts] for texts in _aligned_files(data / "asset", "dev"))
    return Split(sources, references, [])


def _aligned_files(folder: Path, part: str) -> list[list[str]]:
    """The sources, and then each set of references, without blank lines at the end."""
    sources = read_texts(folder / f"{part}.source")
    count = filled_length(sources)
    files = [sources[:count]]
    for path in sorted(folder.glob(f"{part}.reference*")):
        texts = read_texts(path)
        if not filled_length(texts) <= count <= len(texts):
            raise InputError(f"{path} has {filled_length(texts):,} line(s), but there are {count:,} sources")
        files.append(texts[:count])
    if len(files) == 1:
        raise InputError(f"{folder} has no {part}.reference files")
    return files


def with_brackets(text: str) -> str:
    """Wikipedia's pairs and TurkCorpus write "(" as -lrb-, and so on."""
    return _BRACKET_NAME.sub(lambda found: _BRACKETS[found[0]], text)


def with_bracket_names(text: str) -> str:
    return text.translate(_NAMING)


def wikipedia(data: Path) -> tuple[list[str], list[str], list[str]]:
    """The sources, their targets and the unlabelled text, without near-duplicates of TurkCorpus's sources."""
    held = [text for part in ("dev", "test") for text in turkcorpus(data, part).sources]
    names = "s1.train", "s2.train", "unlabelled.txt"
    sources, targets, rest = ([text.lower() for text in read_texts(data / "wiki" / name)] for name in names)
    if len(sources) != len(targets):
        raise InputError(f"wiki has {len(sources):,} sources but {len(targets):,} targets")
    kept = np.flatnonzero(~near_duplicates(sources, held) & ~near_duplicates(targets, held))
    rest = [text for text, near in zip(rest, near_duplicates(rest, held), strict=True) if not near]
    sources, targets = ([with_brackets(side[at]) for at in kept] for side in (sources, targets))
    return sources, targets, [*map(with_brackets, rest)]


def near_duplicates(texts: Sequence[str], held: Sequence[str]) -> np.ndarray:
    """Which of `texts` have nearly the words of one of `held`."""
    from sklearn.feature_extraction.text import CountVectorizer

    sets = CountVectorizer(tokenizer=str.split, token_pattern=None, binary=True).fit_transform([*held, *texts])
    sizes, theirs, found = sets.getnnz(1), sets[: len(held)].T.tocsr(), []
    for at in range(len(held), len(sizes), 2048):
        shared = (sets[at : at + 2048] @ theirs).toarray()
        found.append((shared >= _NEAR * (sizes[at : at + 2048, None] + sizes[: len(held)] - shared)).any(1))
    return np.concatenate(found)
