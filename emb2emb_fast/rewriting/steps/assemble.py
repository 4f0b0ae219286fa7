"""Assemble: the passages' versions as rewrites of the user's own text."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from emb2emb_fast.rewriting.protocols import Reading, Stance, Verdict
from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.rewriting.steps.check import Version
from emb2emb_fast.rewriting.steps.select import Need
from emb2emb_fast.rewriting.steps.split import Document
from emb2emb_fast.text.edits import Edit, apply_edits
from emb2emb_fast.text.passages import NO_WORDS, Passage

NO_TARGET = "the text has no target"


class _Part(NamedTuple):
    passage: Passage
    need: Need
    version: Version | None  # None where it needed no edit


def assemble(document: Document, needs: Sequence[Need], versions: Sequence[Sequence[Version]]) -> Rewrite:
    """`versions` holds each passage's, best first, and none for a passage that needed no edit.

    The k-th alternative takes the k-th version of every passage that has so many, and else its best.
    """
    source = document.source
    if not document.passages:
        has_no_target = document.targets is None and source.strip()
        return Rewrite(source, source, False, 0.0, reason=NO_TARGET if has_no_target else NO_WORDS)

    def at_rank(rank: int) -> Rewrite:
        chosen = [own[rank if rank < len(own) else 0] if own else None for own in versions]
        return _whole(document, [*map(_Part, document.passages, needs, chosen)])

    best = at_rank(0)
    others = {other.text: other for other in map(at_rank, range(1, max(map(len, versions))))}
    others.pop(best.text, None)
    return replace(best, alternatives=tuple(sorted(others.values(), key=lambda other: not other.success)))


def _whole(document: Document, parts: Sequence[_Part]) -> Rewrite:
    sentences = []
    for _, group in groupby(parts, lambda part: part.passage.sentence):
        own = list(group)
        first, last = own[0].passage, own[-1].passage
        sentences.append(_stretch(document, own, *document.visible.in_source(first.start, last.start + len(last.text))))
    worded = [sentence for sentence in sentences if sentence.reason != NO_WORDS]  # a <p> or a rule is no sentence
    return _stretch(document, parts, 0, len(document.source), tuple(worded or sentences))


def _stretch(
    document: Document, parts: Sequence[_Part], start: int, stop: int, sentences: tuple[Rewrite, ...] = ()
) -> Rewrite:
    """The rewrite of the source from `start` to `stop`, which holds these parts."""
    edits = []
    for passage, _, version in parts:
        for edit in version.edits if version else ():
            a, b = document.visible.in_source(passage.start + edit.start, passage.start + edit.stop)
            edits.append(Edit(min(a, stop) - start, min(b, stop) - start, edit.replacement))
    source = document.source[start:stop]
    verdict = _verdict(parts)
    return Rewrite(
        source=source,
        text=apply_edits(source, edits),
        success=verdict.accepts,
        confidence=verdict.confidence,
        sentences=sentences,
        edits=tuple(edits),
        reason=verdict.reason,
        quality=_quality(parts),
    )


def _quality(parts: Sequence[_Part]) -> float | None:
    """A reader must accept every part, whether it was edited or left."""
    judged = [part.version.verdict.quality for part in parts if part.version]
    judged += [reading.quality for part in parts for reading in part.need.readings.values()]
    known = [quality for quality in judged if quality is not None]
    if known and any(part.passage.obstacle not in (None, NO_WORDS) for part in parts):
        return 0.0
    return math.prod(known) if known else None


def _verdict(parts: Sequence[_Part]) -> Verdict:
    """A target stands or falls with its worst edit. One that needed none rests on the part that best meets it."""
    worded = [part for part in parts if part.passage.obstacle != NO_WORDS]
    if not worded:
        return Verdict(0.0, NO_WORDS)
    verdicts = [Verdict(0.0, part.passage.obstacle) for part in worded if part.passage.obstacle]
    verdicts += [part.version.verdict for part in worded if part.version]

    edited = {target.aspect for part in worded for target in part.need.targets or ()}
    for aspect in sorted({aspect for part in worded for aspect in part.need.readings} - edited):
        best = max((part.need.readings[aspect] for part in worded if part.need.readings), key=_conviction)
        verdicts.append(Verdict(best.confidence, best.doubt))
    reasons = [*(verdict.reason for verdict in verdicts), *(part.need.fault for part in worded)]
    return Verdict(min(verdict.confidence for verdict in verdicts), next(filter(None, reasons), None))


def _conviction(reading: Reading) -> tuple[bool, bool, float]:
    return reading.stance is Stance.MEETS, reading.doubt is None, reading.confidence
