"""Emb2Emb on a pretrained denoiser: move each token's vector, and decode.

Most first answers are right, so the search widens only where the model's checker doubts one. It then follows the
likeliest tokens that were passed over, and sends a rewrite that keeps some of the old style through once more.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta
from torch import Tensor

from emb2emb_fast.autoencoders.denoiser.module import MAX_TOKENS
from emb2emb_fast.autoencoders.denoiser.search import Path, Request, complete
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import Stored
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.rewriting.checkers.clauses import CLAUSE_LEFT
from emb2emb_fast.rewriting.checkers.trained import TrainedChecker
from emb2emb_fast.rewriting.parts import Few, Share, StoredSettings, Weight, required, style_of
from emb2emb_fast.rewriting.protocols import Candidate, Options, Verdict
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.edits import Edit, apply_edits
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.spelling import spell
from emb2emb_fast.text.typed import Typed, drafted
from emb2emb_fast.text.words import word_forms

_PASSAGES = 128  # are searched at a time
_BATCH_TOKENS = 2048  # of sources, decoded together; each keeps a few hundred kilobytes of keys and values
_DOUBTFUL = 0.25  # a token that is this likely to change is not drafted
_ROUNDS_FOR_MORE = 4
_LEAST_QUALITY = 1e-6


class PretrainedSettings(Stored, frozen=True):
    forks: Annotated[tuple[Few, ...], Meta(max_length=8)] = (2, 3)  # how many each round of widening follows
    enough_quality: Share = 0.8  # no more is tried for a passage with such a rewrite
    push: Weight = 1.0  # what copying a token costs, in log-probability, if it surely needs an edit
    hold: Weight = 1.5  # what every copy gains at half strength
    protection: Weight = 4.0  # and what that of a protected word does
    likelihood_weight: Weight = 0.15  # in ranking, beside the log of the quality


class _Input(NamedTuple):
    """A text for the decoder: the passage, or a rewrite of it."""

    request: Request
    log_probability: float  # of that rewrite


class _Attempt(NamedTuple):
    given: _Input
    prefix: tuple[int, ...] = ()
    log_probability: float = 0.0  # of the prefix
    promise: float = 0.0  # that of the whole path, if it went on as well as the one that it forks from


class _Found(NamedTuple):
    edits: tuple[Edit, ...]
    log_probability: float
    verdict: Verdict
    score: float


@dataclass
class _Search:
    """One passage's."""

    passage: Passage
    shown: Typed
    found: dict[str, _Found] = field(default_factory=dict)
    untried: list[_Attempt] = field(default_factory=list)
    passed_again: set[str] = field(default_factory=set)

    def ranked(self) -> list[str]:
        """The texts that were found, the accepted ones first."""
        return sorted(self.found, key=lambda text: (not self.found[text].verdict.accepts, -self.found[text].score))

    def best_quality(self) -> float:
        return max((found.verdict.quality or 0.0 for found in self.found.values()), default=0.0)

    def take(self, count: int) -> list[_Attempt]:
        self.untried.sort(key=lambda attempt: -attempt.promise)
        taken, self.untried = self.untried[:count], self.untried[count:]
        return taken


class Pretrained:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, DenoisingModel, "a model on a pretrained denoiser")
        self._settings = msgspec.convert(settings, PretrainedSettings)
        self._checker = TrainedChecker(model, model.config.checker.settings if model.config.checker else {})

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> list[list[Candidate]]:
        order = sorted(range(len(passages)), key=lambda at: len(passages[at].text))
        candidates: dict[int, list[Candidate]] = {}
        for start in range(0, len(order), _PASSAGES):
            places = order[start : start + _PASSAGES]
            job = _Job(self._model, self._settings, self._checker, targets, options)
            candidates.update(zip(places, job.run([passages[at] for at in places]), strict=True))
        return [candidates[at] for at in range(len(passages))]


@dataclass(frozen=True)
class _Job:
    model: DenoisingModel
    settings: PretrainedSettings
    checker: TrainedChecker
    targets: Sequence[Target]
    options: Options

    def run(self, passages: Sequence[Passage]) -> list[list[Candidate]]:
        searches = [_Search(passage, self.model.typed(passage.text, passage.words)) for passage in passages]
        inputs = self._inputs([(search, search.shown, 0.0) for search in searches])
        self._try([(search, _Attempt(given)) for search, given in zip(searches, inputs, strict=True) if given])
        self._widen(searches, self.options.beam - 1)
        for count in self.settings.forks:
            doubted = [search for search in searches if search.best_quality() < self.settings.enough_quality]
            self._widen(doubted, count, self._second_passes(doubted))

        # Asking for alternatives never changes the first answer.
        firsts = [search.ranked()[:1] for search in searches]
        for _ in range(_ROUNDS_FOR_MORE if self.options.wanted > 1 else 0):
            self._widen([search for search in searches if len(search.found) < self.options.wanted], self.options.wanted)
        return [
            [Candidate(search.found[text].edits, search.found[text].score) for text in (*first, *search.ranked())]
            for search, first in zip(searches, firsts, strict=True)
        ]

    def _widen(self, searches: Sequence[_Search], count: int, others: Sequence[tuple[_Search, _Attempt]] = ()) -> None:
        self._try([*others, *((search, attempt) for search in searches for attempt in search.take(count))])

    def _second_passes(self, searches: Sequence[_Search]) -> list[tuple[_Search, _Attempt]]:
        """For each search, its best rewrite as a new source, if that keeps some of the old style."""
        texts = []
        for search in searches:
            for text in search.ranked()[:1]:
                if search.found[text].verdict.reason == CLAUSE_LEFT and text not in search.passed_again:
                    search.passed_again.add(text)
                    texts.append((search, self.model.typed(text), search.found[text].log_probability))
        inputs = self._inputs(texts)
        return [(own[0], _Attempt(given)) for own, given in zip(texts, inputs, strict=True) if given]

    def _inputs(self, texts: Sequence[tuple[_Search, Typed, float]]) -> list[_Input | None]:
        """None for a text that is too long."""
        if not texts:
            return []
        model, style, denoiser = self.model, style_of(self.targets), self.model.autoencoder
        tokenized = denoiser.tokenize([shown.text for _, shown, _ in texts])
        rows = [own.tokens for own in tokenized]
        read = model.read(rows)
        needs: Sequence[Tensor] = read.token_logits[:, style].sigmoid().cpu().split(read.layout.lengths)
        moved = model.move(denoiser.latents(rows), [style] * len(rows)).split(read.layout.lengths)

        inputs: list[_Input | None] = []
        for (search, shown, log_probability), (tokens, spans), need, z in zip(
            texts, tokenized, needs, moved, strict=True
        ):
            own = need.tolist()[len(denoiser.before) :][: len(tokens) + 1]
            leanings = self._leanings(own, _protected_tokens(search, shown, spans))
            doubtful = [place for place, probability in enumerate(own) if probability > _DOUBTFUL]
            request = Request(z, [*tokens, denoiser.end], leanings, doubtful)
            inputs.append(_Input(request, log_probability) if len(tokens) <= MAX_TOKENS else None)
        return inputs

    def _leanings(self, needs: Sequence[float], protected: set[int]) -> list[float]:
        settings, strength = self.settings, self.options.strength
        every = settings.hold * (1 / strength - 1)
        return [
            every + (settings.protection if place in protected else -settings.push * strength * need)
            for place, need in enumerate(needs)
        ]

    def _try(self, attempts: Sequence[tuple[_Search, _Attempt]]) -> None:
        """Decode each attempt, and have the checker judge the texts that are new."""
        new: dict[tuple[int, str], tuple[_Search, tuple[Edit, ...], float]] = {}
        for (search, attempt), path in zip(attempts, self._decode([own for _, own in attempts]), strict=True):
            log_probability = attempt.given.log_probability + attempt.log_probability + path.log_probability
            for fork in path.forks:
                prefix, so_far = (
                    (*path.tokens[: fork.place], fork.token),
                    attempt.log_probability + fork.log_probability,
                )
                search.untried.append(_Attempt(attempt.given, prefix, so_far, log_probability - fork.regret))
            edits = self._edits(search, path)
            text = apply_edits(search.passage.text, edits)
            if edits and text not in search.found and not self._writes_banned(search.passage, text):
                new.setdefault((id(search), text), (search, edits, log_probability))

        passages, texts = [search.passage for search, _, _ in new.values()], [text for _, text in new]
        verdicts = self.checker.check(passages, texts, self.targets)
        for text, (search, edits, log_probability), verdict in zip(texts, new.values(), verdicts, strict=True):
            score = math.log(max(verdict.quality or 0.0, _LEAST_QUALITY))
            score += self.settings.likelihood_weight * log_probability
            search.found[text] = _Found(edits, log_probability, verdict, score)

    def _decode(self, attempts: Sequence[_Attempt]) -> list[Path]:
        requests = [attempt.given.request._replace(prefix=attempt.prefix) for attempt in attempts]
        size = max(_BATCH_TOKENS // max((len(request.source) for request in requests), default=1), 1)
        banned = self.model.autoencoder.whole_word_tokens(self.options.banned)
        batches = (requests[at : at + size] for at in range(0, len(requests), size))
        return [path for batch in batches for path in complete(self.model.decoder, batch, banned)]

    def _edits(self, search: _Search, path: Path) -> tuple[Edit, ...]:
        answer, rules = self.model.autoencoder.text(path.tokens), self.model.config.text
        if not path.is_whole or answer.count("\ufffd") > search.shown.text.count("\ufffd"):  # half a character
            return ()
        edits = spell(search.passage, drafted(search.shown, answer, rules), rules, self.model.vocabulary.words)
        return edits if search.passage.allows(edits) else ()

    def _writes_banned(self, passage: Passage, text: str) -> bool:
        """The decoder avoids a banned word only if it is one token."""
        forms = word_forms(text) if self.options.banned else []
        return any(forms.count(word) > passage.forms.count(word) for word in self.options.banned)


def _protected_tokens(search: _Search, shown: Typed, spans: Sequence[tuple[int, int]]) -> set[int]:
    """The places of the tokens in `shown`, the passage or a rewrite of it, that spell a protected word."""
    words = zip(search.shown.places, search.shown.spellings, strict=True)
    protected = {spelling for place, spelling in words if search.passage.protected[place]}
    stretches = [span for span, spelling in zip(shown.spans, shown.spellings, strict=True) if spelling in protected]
    return {place for place, (_, end) in enumerate(spans) if any(start < end <= stop for start, stop in stretches)}
