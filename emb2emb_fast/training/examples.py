"""Reading a user's examples once, as they stream by: named styles, a labelled table, pairs, or bare text."""

import hashlib
import warnings
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.aspects import Aspect, Aspects
from emb2emb_fast.text.limits import checked_texts
from emb2emb_fast.text.rules import MAX_PASSAGE_WORDS
from emb2emb_fast.text.sentences import short_sentences
from emb2emb_fast.text.styles import check_style_mapping
from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training.disk import TextStore
from emb2emb_fast.training.labels import LabelColumn
from emb2emb_fast.training.shares import UNLABELLED, stated_shares

SOURCE, TARGET = 0.0, 1.0  # the labels of a pair's sides

_SHORT_LINE, _STYLE_PASSAGE = 20, 32  # words
_LEAST_SENTENCES = 4

Table = Iterable[tuple[str, Mapping[str, Any]]]


class Examples:
    """Passages on disk, with their labels [N, A]. Passages of one `owner` are held out together."""

    labels: Tensor

    def __init__(
        self,
        styles: Mapping[str, Iterable[str]] | None,
        table: Table | None,
        pairs: Sequence[Iterable[str]] | None,
        unlabelled: Iterable[str] | None,
        special_labels: tuple[Sequence[str], Sequence[str]],
        scratch: Path | None,
        language: str | None = None,
    ) -> None:
        if sum(given is not None for given in (styles, table, pairs)) > 1:
            raise InputError("give only one of styles, a labelled table and pairs")
        self.language = language
        self.words: Counter[str] = Counter()
        self.lengths: Counter[int] = Counter()
        self.aspects: Aspects | None = None
        self.paired = pairs is not None
        self._digest, self._owners, self._labels = hashlib.sha256(), array("q"), array("f")

        def passages() -> Iterator[str]:
            if styles is not None:
                yield from self._read_styles(styles)
            if table is not None:
                yield from self._read_table(table, special_labels)
            if pairs is not None:
                yield from self._read_pairs(pairs)
            width = len(self.aspects.all) if self.aspects else 1
            for text in _texts(() if unlabelled is None else unlabelled, "unlabelled"):
                for passage in self._cut(text, short=self.aspects is not None):
                    yield self._add(*passage, [UNLABELLED] * width)

        self.texts = TextStore(passages(), scratch)
        if len(self.texts) < _LEAST_SENTENCES:
            raise InputError(f"there are {len(self.texts)} sentence(s); training needs at least {_LEAST_SENTENCES}")
        self.owners = torch.frombuffer(self._owners, dtype=torch.int64)
        self.labels = torch.frombuffer(self._labels, dtype=torch.float32).view(len(self.texts), -1)
        self.digest = self._digest.hexdigest() + hashlib.sha256(self._labels).hexdigest()

    def usual_words(self) -> float:
        """The length that 99 passages in a hundred stay within."""
        lengths, counts = np.array(sorted(self.lengths.items())).T
        return float(lengths[counts.cumsum().searchsorted(0.99 * counts.sum())])

    def _add(self, text: str, forms: list[str], labels: Sequence[float], follows: bool = False) -> str:
        """A passage that `follows` has the owner of the one before."""
        self.words.update(forms)
        self.lengths[len(forms)] += 1
        self._digest.update(text.encode() + b"\0")
        self._owners.append(self._owners[-1] if follows else len(self._owners))
        self._labels.extend(labels)
        return text

    def _cut(self, text: str, short: bool = True) -> list[tuple[str, list[str]]]:
        """A text's passages and their words. Blank and fill works best on `short` ones."""
        if len(forms := word_forms(text)) <= (_SHORT_LINE if short else MAX_PASSAGE_WORDS):
            return [(text.strip(), forms)] if forms else []
        passages = short_sentences(text, _STYLE_PASSAGE if short else MAX_PASSAGE_WORDS, self.language or "en")
        return [(text[words[0].start : words[-1].end], [word.form for word in words]) for words in passages]

    def _read_styles(self, styles: Mapping[str, Iterable[str]]) -> Iterator[str]:
        check_style_mapping(styles)
        self.aspects = Aspects([Aspect("", list(styles))])
        for number, (name, texts) in enumerate(styles.items()):
            before = len(self._owners)
            for text in _texts(texts, f"the texts of {name!r}"):
                yield from (self._add(*passage, [number]) for passage in self._cut(text))
            _check_enough(name, len(self._owners) - before)

    def _read_table(self, table: Table, special_labels: tuple[Sequence[str], Sequence[str]]) -> Iterator[str]:
        columns: dict[str, LabelColumn] = {}
        for number, row in enumerate(table):
            if not isinstance(row, Sequence) or len(row) != 2 or not isinstance(row[1], Mapping):
                raise InputError(f"row {number} of the table must be a text and a mapping from aspects to labels")
            columns = columns or {name: LabelColumn(str(name), *special_labels) for name in row[1]}
            if not columns or row[1].keys() - columns.keys():
                raise InputError("the table's first row must name every aspect, with None where it has no label")
            passages = self._cut(next(_texts(row[:1], f"row {number} of the table")))
            if not passages:  # such as a row of totals, whose numbers are no labels
                continue
            codes = [column.code(row[1].get(name)) for name, column in columns.items()]
            for at, passage in enumerate(passages):
                yield self._add(*passage, codes, follows=at > 0)
        if not self._owners:
            raise InputError("the table has no text")
        aspects, meanings = zip(*(column.finish() for column in columns.values()), strict=True)
        if len({aspect.name.casefold() for aspect in aspects}) < len(aspects):
            raise InputError("a label column is named twice")
        self.aspects = Aspects(aspects)
        coded = torch.tensor(self._labels).long().view(-1, len(columns))
        labels = torch.stack([torch.tensor(meaning)[own] for meaning, own in zip(meanings, coded.T, strict=True)], 1)
        self._labels = array("f", labels.float().numpy().tobytes())
        counts = (stated_shares(self.aspects, labels) > 0.5).sum(0).tolist()
        for style, number, count in zip(self.aspects.styles, self.aspects.aspect_of, counts, strict=True):
            aspect = aspects[number]
            if aspect.graded and count < _LEAST_SENTENCES:
                raise InputError(
                    f"{aspect.name!r} runs from {' to '.join(aspect.values)}, but the half toward {style!r} has"
                    f" {count} sentence(s), and training needs at least {_LEAST_SENTENCES};"
                    " if that is a total or a stray value, remove its row"
                )
            _check_enough(style, count)
        self._digest.update(repr(aspects).encode())

    def _read_pairs(self, pairs: Sequence[Iterable[str]]) -> Iterator[str]:
        if not isinstance(pairs, Sequence) or len(pairs) != 2:
            raise InputError("pairs must be two lists of texts: the sources, and their targets")
        counts, too_long = [0, 0], 0
        last_filled = 0  # blank lines after it, on either side, do not count
        for number, sides in enumerate(
            zip_longest(_texts(pairs[0], "the sources"), _texts(pairs[1], "the targets")), 1
        ):
            counts = [count + (side is not None) for count, side in zip(counts, sides, strict=True)]
            source, target = (word_forms(side or "") for side in sides)
            if source or target:
                last_filled = number
            if max(len(source), len(target)) > MAX_PASSAGE_WORDS:
                too_long += 1
            elif source and target:
                yield self._add(sides[0].strip(), source, [SOURCE])
                yield self._add(sides[1].strip(), target, [TARGET], follows=True)
        counts = [min(count, last_filled) for count in counts]
        if counts[0] != counts[1]:
            raise InputError(f"there are {counts[0]:,} sources but {counts[1]:,} targets; they must pair line for line")
        if (usable := len(self._owners) // 2) < _LEAST_SENTENCES:
            raise InputError(f"there are {usable} usable pair(s); training needs at least {_LEAST_SENTENCES}")
        if too_long:
            warnings.warn(
                f"{too_long:,} pair(s) have a side of more than {MAX_PASSAGE_WORDS} words, and are left out",
                stacklevel=2,
            )


def _texts(texts: Iterable[str], name: str) -> Iterator[str]:
    return checked_texts(texts, name, missing_as_blank=True)


def _check_enough(style: str, sentences: int) -> None:
    if sentences < _LEAST_SENTENCES:
        found = f"{sentences} sentence(s); training needs at least {_LEAST_SENTENCES}" if sentences else "no text"
        raise InputError(f"the style {style!r} has {found}")
