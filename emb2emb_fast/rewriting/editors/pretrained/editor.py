"""The search. Most first answers are right, so it widens only where the model's checker doubts one.

It then follows the likeliest tokens that were passed over, and sends a rewrite that keeps some of the old style through
once more.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from emb2emb_fast.autoencoders.denoiser.search import Path, complete
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.rewriting.checkers.clauses import CLAUSE_LEFT
from emb2emb_fast.rewriting.checkers.trained import TrainedChecker
from emb2emb_fast.rewriting.editors.pretrained.inputs import Input, Text, prepare
from emb2emb_fast.rewriting.editors.pretrained.progress import Attempt, Found, Progress
from emb2emb_fast.rewriting.editors.pretrained.settings import PretrainedSettings
from emb2emb_fast.rewriting.parts import StoredSettings, required, style_of
from emb2emb_fast.rewriting.protocols import Candidate, Options
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.edits import Edit, apply_edits
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.spelling import spell
from emb2emb_fast.text.typed import drafted
from emb2emb_fast.text.words import word_forms

_PASSAGES = 128  # are searched at a time
_BATCH_TOKENS = 2048  # of sources, decoded together; each keeps about 100 kB of keys and values
_ROUNDS_FOR_MORE = 4
_LEAST_QUALITY = 1e-6

Trial = tuple[Progress, Attempt]


class Pretrained:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, DenoisingModel, "a model on a pretrained denoiser")
        self._settings = msgspec.convert(settings, PretrainedSettings)
        self._checker = TrainedChecker(model, model.config.checker.settings if model.config.checker else {})

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> list[list[Candidate]]:
        search = _Search(self._model, self._settings, self._checker, targets, options)
        order = sorted(range(len(passages)), key=lambda at: len(passages[at].text))
        candidates: dict[int, list[Candidate]] = {}
        for start in range(0, len(order), _PASSAGES):
            places = order[start : start + _PASSAGES]
            candidates.update(zip(places, search.run([passages[at] for at in places]), strict=True))
        return [candidates[at] for at in range(len(passages))]


class _Unjudged(NamedTuple):
    edits: tuple[Edit, ...]
    log_probability: float
    cost: float


@dataclass(frozen=True)
class _Search:
    model: DenoisingModel
    settings: PretrainedSettings
    checker: TrainedChecker
    targets: Sequence[Target]
    options: Options

    def run(self, passages: Sequence[Passage]) -> list[list[Candidate]]:
        rows = [Progress(passage, self.model.typed(passage.text, passage.words)) for passage in passages]
        trials = []
        for row, given in zip(rows, self._prepare([row.text for row in rows]), strict=True):
            if given:
                row.word_needs = given.word_needs
                trials.append((row, Attempt(given)))
        self._try(trials)
        self._try(_forks(rows, self.options.beam - 1))
        for count in self.settings.forks:
            doubted = [row for row in rows if row.best_quality() < self.settings.enough_quality]
            self._try([*self._second_passes(doubted), *_forks(doubted, count)])

        firsts = [row.ranked()[:1] for row in rows]  # asking for alternatives never changes these
        wanted = self.options.wanted
        for _ in range(_ROUNDS_FOR_MORE if wanted > 1 else 0):
            self._try(_forks([row for row in rows if len(row.found) < wanted], wanted))
        return [
            [Candidate(row.found[text].edits, row.found[text].score) for text in dict.fromkeys(first + row.ranked())]
            for row, first in zip(rows, firsts, strict=True)
        ]

    def _prepare(self, texts: Sequence[Text]) -> list[Input | None]:
        return prepare(self.model, texts, style_of(self.targets), self.settings, self.options.strength)

    def _second_passes(self, rows: Sequence[Progress]) -> list[Trial]:
        """For each row, its best rewrite as a new source, if that keeps some of the old style."""
        texts: dict[Progress, Text] = {}
        for row in rows:
            for text in row.ranked()[:1]:
                if row.found[text].verdict.reason == CLAUSE_LEFT and text not in row.passed_again:
                    row.passed_again.add(text)
                    texts[row] = Text(self.model.typed(text), row.text.protected, row.found[text].log_probability)
        inputs = self._prepare(list(texts.values()))
        return [(row, Attempt(given)) for row, given in zip(texts, inputs, strict=True) if given]

    def _try(self, trials: Sequence[Trial]) -> None:
        """Decode each attempt, and have the checker judge the texts that are new."""
        new: dict[tuple[Progress, str], _Unjudged] = {}
        for (row, attempt), path in zip(trials, self._decode([attempt for _, attempt in trials]), strict=True):
            log_probability = attempt.given.log_probability + attempt.log_probability + path.log_probability
            row.add_forks(attempt, path, log_probability)
            edits = self._edits(row, path)
            fewer = row.without_idle(edits, self.settings.idle_share)
            for version, cost in ({edits: self.settings.idle_cost} | {fewer: 0.0}).items():
                text = apply_edits(row.passage.text, version)
                if version and text not in row.found and not self._writes_banned(row.passage, text):
                    new.setdefault((row, text), _Unjudged(version, log_probability, cost))

        verdicts = self.checker.check([row.passage for row, _ in new], [text for _, text in new], self.targets)
        for ((row, text), (edits, log_probability, cost)), verdict in zip(new.items(), verdicts, strict=True):
            log_quality = math.log(max(verdict.quality or 0.0, _LEAST_QUALITY))
            score = log_quality + self.settings.likelihood_weight * log_probability - cost
            row.found[text] = Found(edits, log_probability, verdict, score)

    def _decode(self, attempts: Sequence[Attempt]) -> list[Path]:
        requests = [attempt.given.request._replace(prefix=attempt.prefix) for attempt in attempts]
        size = max(_BATCH_TOKENS // max((len(request.source) for request in requests), default=1), 1)
        banned = self.model.autoencoder.whole_word_tokens(self.options.banned)
        batches = (requests[at : at + size] for at in range(0, len(requests), size))
        return [path for batch in batches for path in complete(self.model.decoder, batch, banned)]

    def _edits(self, row: Progress, path: Path) -> tuple[Edit, ...]:
        """None at all for a path that never ended, or that wrote half a character."""
        answer, shown, rules = self.model.autoencoder.text(path.tokens), row.text.shown, self.model.config.text
        if not path.is_whole or answer.count("\ufffd") > shown.text.count("\ufffd"):
            return ()
        edits = spell(row.passage, drafted(shown, answer, rules), rules, self.model.vocabulary.words)
        return edits if row.passage.allows(edits) else ()

    def _writes_banned(self, passage: Passage, text: str) -> bool:
        """The decoder avoids a banned word only if it is one token."""
        forms = word_forms(text) if self.options.banned else []
        return any(forms.count(word) > passage.forms.count(word) for word in self.options.banned)


def _forks(rows: Sequence[Progress], count: int) -> list[Trial]:
    return [(row, attempt) for row in rows for attempt in row.take(count)]
