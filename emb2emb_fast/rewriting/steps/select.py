"""Select: which passages need an edit, and toward which targets."""

from collections.abc import Sequence
from typing import NamedTuple

from emb2emb_fast.rewriting.protocols import Checker, Reading, Stance
from emb2emb_fast.rewriting.steps.split import in_groups
from emb2emb_fast.rewriting.targets import SourceStyles, Targets
from emb2emb_fast.text.passages import Passage

MISREAD = "the model reads the source in the wrong style, so it cannot judge the edit"


class Need(NamedTuple):
    """What one passage needs."""

    readings: dict[int, Reading]  # by aspect, for each target that it is not to be edited toward
    targets: Targets | None  # those that it is; None if it stays as it is
    fault: str | None = None  # why it is no success, whatever the edit


def select(
    texts: Sequence[Sequence[Passage]], targets: Targets, checker: Checker, source_styles: SourceStyles
) -> list[list[Need]]:
    """The needs of each text's passages."""
    readable = [passage for own in texts for passage in own if not passage.obstacle]
    readings = iter([reading for group in in_groups(readable) for reading in _read(checker, group, targets)])
    needs = []
    for own in texts:
        rows = [next(readings) for passage in own if not passage.obstacle]
        found = iter(_needs(rows, targets, source_styles) if targets else map(_need_of_pair, rows))
        needs.append([Need({}, None) if passage.obstacle else next(found) for passage in own])
    return needs


def _read(checker: Checker, passages: Sequence[Passage], targets: Targets) -> list[list[Reading]]:
    """A checker for pairs need not read at all."""
    if targets:
        return checker.read(passages, targets)
    return (checker.read(passages, targets) if hasattr(checker, "read") else None) or [[] for _ in passages]


def _need_of_pair(readings: Sequence[Reading]) -> Need:
    """With no targets, a passage is edited unless the checker finds it right already."""
    return Need({0: readings[0]}, None) if readings and readings[0].stance is Stance.MEETS else Need({}, ())


def choose(readings: Sequence[Reading], known_to_meet: bool | None) -> list[int]:
    """Of one text's passages, those to edit toward one target.

    A neutral sentence in a review ("We came on Friday.") is left alone. Only where nothing opposes the target, and
    yet the text does not meet it, is the style put into its least convincing passage.
    """
    if known_to_meet or not readings:
        return []
    opposed = [at for at, reading in enumerate(readings) if reading.stance is Stance.OPPOSES]
    seems_to_meet = any(reading.stance is Stance.MEETS for reading in readings)
    if opposed or (seems_to_meet and known_to_meet is None):
        return opposed
    return [min(range(len(readings)), key=lambda at: readings[at].confidence)]


def _needs(rows: Sequence[Sequence[Reading]], targets: Targets, source_styles: SourceStyles) -> list[Need]:
    """`rows` holds each passage's reading for each target."""
    known = [source_styles.meets(target) for target in targets]
    chosen = [set(choose([row[number] for row in rows], meets)) for number, meets in enumerate(known)]
    needs = []
    for at, row in enumerate(rows):
        wanted = tuple(target for target, places in zip(targets, chosen, strict=True) if at in places)
        readings = {
            target.aspect: Reading(Stance.MEETS, reading.confidence, quality=reading.quality) if meets else reading
            for target, reading, meets in zip(targets, row, known, strict=True)
            if target not in wanted
        }
        stances = [reading.stance for target, reading in zip(targets, row, strict=True) if target in wanted]
        faults = [MISREAD] if Stance.MEETS in stances else [reading.fault for reading in readings.values()]
        needs.append(Need(readings, wanted or None, next(filter(None, faults), None)))
    return needs
