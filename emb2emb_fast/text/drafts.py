"""A passage's new words, each of which says whether it is one of the passage's own."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby

from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.words import is_closing

Draft = Sequence[int | str]  # the number of a word that stays, in rising order, or a new word


def aligned(passage: Passage, words: Sequence[str]) -> Draft:
    """For a decoder that writes freely, and so cannot say which words it kept."""
    places = [at for at, word in enumerate(passage.words) if word.form]
    draft: list[int | str] = list(words)
    matcher = SequenceMatcher(None, passage.forms, [word.lower().replace("’", "'") for word in words], autojunk=False)
    for old, new, size in matcher.get_matching_blocks():
        draft[new : new + size] = places[old : old + size]
    return draft


def changes(draft: Draft, length: int) -> Iterator[tuple[range, list[str]]]:
    """For each word that stays, and for the end: the words that went before it, and the new ones there."""
    start, new = 0, []
    for item in (*draft, length):
        if isinstance(item, str):
            new.append(item)
        else:
            yield range(start, item), new
            start, new = item + 1, []


def with_protected(passage: Passage, draft: Draft) -> Draft:
    """The draft with every protected word back in its place, and no new word in a sealed gap."""
    length = len(passage.words)
    mended: list[int | str] = []
    for gone, new in changes(draft, length):
        mended += _share_out(passage, gone, new)
        mended.append(gone.stop)
    return mended[:-1]


def _share_out(passage: Passage, gone: range, new: list[str]) -> list[int | str]:
    """Give the `new` words to the runs of `gone` that may go: to each its own number of them, and the last the rest."""
    if not gone:
        return [] if passage.sealed[gone.start] else list(new)
    runs = [list(run) for _, run in groupby(gone, passage.protected.__getitem__)]
    free = [run for run in runs if not passage.protected[run[0]]]
    if not free:
        return _around_marks(passage, gone, new)

    items: list[int | str] = []
    for run in runs:
        if passage.protected[run[0]]:
            items += run
            continue
        closing = sum(map(is_closing, new[-1:]))  # the full stop stays last
        size = len(new) if run is free[-1] else min(len(run), len(new) - closing)
        own, new = new[:size], new[size:]
        items += run if not own and _is_enclosed(passage, run) else own
    return items


def _around_marks(passage: Passage, gone: range, new: list[str]) -> list[int | str]:
    """Where only marks went, the new words are an insertion. Otherwise they stood for a name, and are dropped."""
    if any(passage.words[at].form for at in gone):
        return list(gone)
    if not passage.sealed[gone.start]:
        return [*new, *gone]
    return list(gone) if passage.sealed[gone.stop] else [*gone, *new]


def _is_enclosed(passage: Passage, run: Sequence[int]) -> bool:
    """Whether marks stand on both sides, which without these words would hold nothing, as in "****"."""
    before, after = run[0] - 1, run[-1] + 1
    return before >= 0 and after < len(passage.words) and not (passage.words[before].form or passage.words[after].form)
