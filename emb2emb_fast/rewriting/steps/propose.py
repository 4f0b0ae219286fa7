"""Propose: an editor's candidates, less those that break a promise. No editor is trusted to keep them itself."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from emb2emb_fast.rewriting.protocols import Candidate, Editor, Options
from emb2emb_fast.rewriting.targets import Targets
from emb2emb_fast.text.edits import Edit, apply_edits
from emb2emb_fast.text.passages import Passage, Phrase, Reader
from emb2emb_fast.text.protection import occurrences
from emb2emb_fast.text.words import has_letters

_MOST_READ = 256  # candidates of one passage, since a generator need never end


class Proposal(NamedTuple):
    edits: tuple[Edit, ...]
    text: str


def propose(
    passages: Sequence[Passage],
    targets: Targets,
    editor: Editor,
    options: Options,
    reader: Reader,
    ban: Sequence[Phrase],
) -> list[Iterator[Proposal]]:
    """For each passage, at least one proposal, which is the passage as it stands if there is no other."""
    candidates = editor.propose(passages, targets, options) if options.strength > 0 else [()] * len(passages)
    return [_allowed(passage, own, reader, ban) for passage, own in zip(passages, candidates, strict=True)]


def _allowed(
    passage: Passage, candidates: Iterable[Candidate], reader: Reader, ban: Sequence[Phrase]
) -> Iterator[Proposal]:
    seen: set[str] = set()
    for candidate in islice(candidates, _MOST_READ):
        edits = tuple(Edit(*edit) for edit in candidate.edits)
        text = apply_edits(passage.text, edits)
        if text in seen or not passage.allows(edits):
            continue
        if (reader.protect and _loses_every_word(passage, text, reader)) or _adds(ban, passage, text, reader):
            continue
        seen.add(text)
        yield Proposal(edits, text)
    if not seen:
        yield Proposal((), passage.text)


def _loses_every_word(passage: Passage, text: str, reader: Reader) -> bool:
    has_marks = not all(word.form for word in passage.words)
    left = "".join(reader.forms(text)) if has_marks else text
    return not any(map(str.isalpha, left)) and any(map(has_letters, passage.forms))


def _adds(ban: Sequence[Phrase], passage: Passage, text: str, reader: Reader) -> bool:
    """Whether a banned phrase stands in `text` more often than in the passage."""
    if not ban:
        return False
    old, new = passage.forms, reader.forms(text)
    return any(len(occurrences(phrase, new)) > len(occurrences(phrase, old)) for phrase in ban)
