"""Check: the checker's verdict on the proposals, which may overrule the editor's order."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from emb2emb_fast.rewriting.protocols import Checker, Verdict
from emb2emb_fast.rewriting.steps.propose import Proposal
from emb2emb_fast.rewriting.targets import Targets
from emb2emb_fast.text.edits import Edit
from emb2emb_fast.text.passages import Passage


class Version(NamedTuple):
    edits: tuple[Edit, ...]
    verdict: Verdict


def check(
    passages: Sequence[Passage],
    proposals: Sequence[Iterator[Proposal]],
    targets: Targets,
    checker: Checker,
    checked: int,
    n: int,
) -> list[list[Version]]:
    """Up to `n` versions of each passage.

    The first is the best that the checker accepts among the editor's first `checked`, or else the editor's own best;
    if that is harmful, it is the passage unchanged. `n` never changes it.

    Those that follow each change something, and the accepted ones come first.
    """

    def judge(batches: Sequence[Sequence[Proposal]]) -> list[list[Version]]:
        owners = [passage for passage, batch in zip(passages, batches, strict=True) for _ in batch]
        texts = [proposal.text for batch in batches for proposal in batch]
        verdicts = iter(checker.check(owners, texts, targets) if texts else ())
        return [[Version(proposal.edits, next(verdicts)) for proposal in batch] for batch in batches]

    def further(passage: Passage, proposals: Iterator[Proposal], first: Version) -> list[Proposal]:
        count = 0 if first.verdict.accepts else checked - 1
        if n > 1:
            count = max(n, checked - 1)  # one more than is needed, since one may be the passage unchanged
        fallback = [Proposal((), passage.text)] if first.verdict.is_harmful else []
        return [*islice(proposals, count), *fallback]

    # Most first proposals pass, and then no other need be spelled or read.
    firsts = [own[0] for own in judge([[next(own)] for own in proposals])]
    others = judge([*map(further, passages, proposals, firsts)])
    return [_ranked([first, *rest], checked)[:n] for first, rest in zip(firsts, others, strict=True)]


def _ranked(versions: Sequence[Version], checked: int) -> list[Version]:
    best = next((version for version in versions[:checked] if version.verdict.accepts), versions[0])
    if best.verdict.is_harmful:
        unchanged = versions[-1].verdict
        best = Version((), Verdict(unchanged.confidence, best.verdict.reason, quality=unchanged.quality))
    rest = [version for version in versions if version is not best and version.edits and not version.verdict.is_harmful]
    return [best, *sorted(rest, key=lambda version: not version.verdict.accepts)]
