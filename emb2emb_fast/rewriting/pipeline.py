"""One request on its way through the steps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch

from emb2emb_fast.ops.checks import trusting_ids
from emb2emb_fast.rewriting.protocols import Checker, Editor, Options
from emb2emb_fast.rewriting.results import Rewrite
from emb2emb_fast.rewriting.steps.assemble import assemble
from emb2emb_fast.rewriting.steps.check import Version, check
from emb2emb_fast.rewriting.steps.propose import propose
from emb2emb_fast.rewriting.steps.select import Need, select
from emb2emb_fast.rewriting.steps.split import Document, in_groups, split_in_batches
from emb2emb_fast.rewriting.targets import SourceStyles, Targets, Task
from emb2emb_fast.text.passages import Phrase, Reader


@dataclass(frozen=True)
class Pipeline:
    reader: Reader
    editor: Editor
    checker: Checker
    options: Options
    checked: int  # the candidates among which the checker may choose
    n: int
    ban: Sequence[Phrase]
    source_styles: SourceStyles
    device: torch.device

    def run(self, tasks: Iterable[Task]) -> Iterator[Rewrite]:
        for documents in split_in_batches(tasks, self.reader):
            # The texts have been checked, and every id from here on is our own tokenizer's.
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False), trusting_ids():
                needs = self._select(documents)
                versions = self._edit(documents, needs)
            yield from map(assemble, documents, needs, versions)

    def _select(self, documents: Sequence[Document]) -> list[list[Need]]:
        alike: dict[Targets, list[int]] = defaultdict(list)
        for number, document in enumerate(documents):
            if document.targets is not None:
                alike[document.targets].append(number)

        needs: dict[int, list[Need]] = {}
        for targets, numbers in alike.items():
            texts = [documents[number].passages for number in numbers]
            needs.update(zip(numbers, select(texts, targets, self.checker, self.source_styles), strict=True))
        return [needs.get(number, []) for number in range(len(documents))]

    def _edit(self, documents: Sequence[Document], needs: Sequence[Sequence[Need]]) -> list[list[list[Version]]]:
        """The versions of each passage of each document."""
        alike: dict[Targets, list[tuple[int, int]]] = defaultdict(list)
        for number, own in enumerate(needs):
            for at, need in enumerate(own):
                if need.targets is not None:
                    alike[need.targets].append((number, at))

        versions: dict[tuple[int, int], list[Version]] = {}
        for targets, places in alike.items():
            for group in in_groups(places):
                passages = [documents[number].passages[at] for number, at in group]
                proposals = propose(passages, targets, self.editor, self.options, self.reader, self.ban)
                found = check(passages, proposals, targets, self.checker, self.checked, self.n)
                versions.update(zip(group, found, strict=True))
        return [[versions.get((number, at), []) for at in range(len(own))] for number, own in enumerate(needs)]
