"""SARI (Xu et al. 2016): how well an output adds, keeps and deletes n-grams, as its references did.

The two variants in use differ by several points, so each has its own name.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

_ORDERS = 4
_Counts = Counter[tuple[str, ...]]


def _orders(source: str, output: str, references: Sequence[str]) -> Iterator[tuple[_Counts, _Counts, _Counts]]:
    """For each n, the n-gram counts of the source, the output and the pooled references, all on one scale."""

    def count(texts: Sequence[str], n: int, times: int) -> _Counts:
        grams = Counter(gram for text in texts for gram in zip(*(text.split()[k:] for k in range(n)), strict=False))
        return Counter({gram: times * found for gram, found in grams.items()})

    for n in range(1, _ORDERS + 1):
        yield count([source], n, len(references)), count([output], n, len(references)), count(references, n, 1)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _f1(precision: float, recall: float) -> float:
    return _ratio(2 * precision * recall, precision + recall)


def pooled_statistics(
    sources: Sequence[str], outputs: Sequence[str], references: Sequence[Sequence[str]]
) -> np.ndarray:
    """For each text, order and operation: the n-grams that were right, that the output had, and that were due.

    `references` holds each text's own, however many.
    """
    tokenize, rows = Tokenizer13a(), []
    for given_source, given_output, given in zip(sources, outputs, references, strict=True):
        source, output, *own = (tokenize(text.lower()) for text in (given_source, given_output, *given))
        for old, new, due in _orders(source, output, own):
            added, wanted = Counter(new.keys() - old.keys()), Counter(due.keys() - old.keys())
            for done, owed in (added, wanted), (old & new, old & due), (old - new, old - due):
                rows.append([(done & owed).total(), done.total(), owed.total()])
    return np.array(rows, float).reshape(len(sources), -1)


def pooled_sari(totals: np.ndarray) -> float:
    """EASSE's default, from the sum of `pooled_statistics`: F1 for all three operations, on 13a tokens."""
    return 100 * float(np.mean([_f1(_ratio(a, b), _ratio(a, c)) for a, b, c in totals.reshape(-1, 3)]))


def pooled_additions(totals: np.ndarray) -> float:
    """The part of `pooled_sari` that is for added n-grams, which neither copying nor deleting earns."""
    return pooled_sari(totals.reshape(_ORDERS, 3, 3)[:, 0])


def sentence_sari(source: str, output: str, references: Sequence[str]) -> float:
    """As in Xu's script: split on spaces, a ratio for each distinct n-gram, and precision alone for deletions."""

    def mean_share(right: _Counts, whole: _Counts) -> float:
        return _ratio(sum(found / whole[gram] for gram, found in right.items()), len(whole))

    total = 0.0
    for old, new, due in _orders(source.lower(), output.lower(), [text.lower() for text in references]):
        added, wanted = new.keys() - old.keys(), due.keys() - old.keys()
        total += _f1(_ratio(len(added & wanted), len(added)), _ratio(len(added & wanted), len(wanted)))
        kept = old & new
        total += _f1(mean_share(kept & due, kept), mean_share(kept & due, old & due))
        total += mean_share(old - new - due, old - new)
    return 100 * total / (3 * _ORDERS)
