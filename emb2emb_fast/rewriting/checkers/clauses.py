"""The checker of a model of styles: it reads the whole, each clause and each word, and what went and what came.

One strong word can carry a classifier ("great place and I don't like it"), which is what an editor that it steers
learns to exploit. So its verdict on the whole text is only the first of these tests.
"""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import msgspec

from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import Stored
from emb2emb_fast.models.styles import StyleModel
from emb2emb_fast.rewriting.parts import Share, StoredSettings, Weight, required
from emb2emb_fast.rewriting.protocols import Reading, Stance, Verdict
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.passages import Passage, Reader
from emb2emb_fast.text.sentences import PAUSES
from emb2emb_fast.text.words import has_letters

UNCHANGED = "no edit was found"
STYLE_MISSED = "the style did not change enough"
CLAUSE_LEFT = "a clause keeps the old style"
STUCK_ON = "a style was stuck on, and nothing was turned"
ERASED = "content was erased"
INVENTED = "content was invented"
NO_EVIDENCE = "no word that the model knows shows the style"

_FUNCTION_WORD_SURPRISAL = 4.0  # words commoner than this carry no content
_NEGATED_WORDS = 4  # how far a negation reaches

Odds = Sequence[float]  # log-odds of each style


class ClauseSettings(Stored, frozen=True):
    """The logits are the text classifier's log-odds."""

    least_confidence: Share = 0.8175
    neutral_logit: Weight = 1.5  # a passage or a word that leans no further has no style
    clause_logit: Weight = 1.0  # a clause, with a word in it, may lean this far against the target
    leftover_logit: Weight = 3.0  # and a word that is not negated this far
    most_erased: Weight = 4.5  # nats of rarity, in the words without a style that went
    most_invented: Weight = 3.5  # and in those that came
    most_swapped: Weight = 0.5  # and in both, as when "the food" becomes "the service"
    least_length: Share = 0.4  # of the source's, in words


class _Text(NamedTuple):
    forms: list[str]
    odds: Odds
    clauses: list[tuple[list[str], Odds]]


class ClauseChecker:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        # Its few short rows cost the host less than the words around them do, and a GPU would have to be waited for.
        classifier = required(model, StyleModel, "a model of styles").text_classifier
        self._classifier = classifier if model.device.type == "cpu" else copy.deepcopy(classifier).cpu()
        self._vocabulary = model.vocabulary
        self._settings = msgspec.convert(settings, ClauseSettings)
        self._rules = model.config.text
        self._auxiliaries = {*self._rules.clitic_hosts, *self._rules.clitic_hosts.values()}
        self._known = model.vocabulary.words
        self._reader = Reader(self._rules, self._known)
        self._word_logits: dict[str, Odds] = {}  # what each known word adds to an empty text's log-odds

    def read(self, passages: Sequence[Passage], targets: Sequence[Target]) -> list[list[Reading]]:
        texts = self._classify([passage.forms for passage in passages])
        return [
            [self._reading(text, target, passage.is_sentence) for target in targets]
            for passage, text in zip(passages, texts, strict=True)
        ]

    def check(self, passages: Sequence[Passage], rewrites: Sequence[str], targets: Sequence[Target]) -> list[Verdict]:
        sources = [self._reader.forms(passage.text) for passage in passages]  # read as the rewrites are
        texts = self._classify([self._reader.forms(rewrite) for rewrite in rewrites], sources)
        return [self._verdict(source, text, targets) for source, text in zip(sources, texts, strict=True)]

    def _reading(self, text: _Text, target: Target, is_sentence: bool) -> Reading:
        settings, confidence = self._settings, _confidence(text.odds, target)
        if not target.is_graded and self._has_leftover(text, target):
            return Reading(Stance.OPPOSES, confidence)
        if confidence < settings.least_confidence:
            return self._short_of_target(text, target, is_sentence)
        if target.is_graded:
            return Reading(Stance.MEETS, confidence)
        is_shown = any(self._logit(form, target) > settings.neutral_logit for form in text.forms)
        doubt = None if is_shown else NO_EVIDENCE
        return Reading(Stance.MEETS, confidence, doubt, CLAUSE_LEFT if self._has_old_clause(text, target) else None)

    def _short_of_target(self, text: _Text, target: Target, is_sentence: bool) -> Reading:
        """The classifier finds a style in headings and fragments that have none, so a word must bear it out."""
        settings, confidence = self._settings, _confidence(text.odds, target)
        whole = abs(text.odds[target.style])
        strongest = max((abs(self._logit(form, target)) for form in text.forms), default=0)
        if whole <= settings.neutral_logit:
            return Reading(Stance.NEUTRAL, confidence)
        is_suspect = strongest > settings.neutral_logit or (is_sentence and whole > settings.leftover_logit)
        is_sure = strongest > settings.leftover_logit or self._negates(text.forms)
        if is_sure or (is_suspect and is_sentence):
            return Reading(Stance.OPPOSES, confidence)
        return Reading(Stance.NEUTRAL, confidence, fault=CLAUSE_LEFT if is_suspect else None)

    def _verdict(self, source: list[str], text: _Text, targets: Sequence[Target]) -> Verdict:
        settings = self._settings
        confidence = min(_confidence(text.odds, target) for target in targets)
        if text.forms == source:
            return Verdict(confidence, UNCHANGED)
        old, new = Counter(source), Counter(text.forms)
        removed, added = list((old - new).elements()), list((new - old).elements())
        plain = [target for target in targets if not target.is_graded]

        # Half-way between two styles lies the empty text, so toward a graded target a bare cut is no answer.
        is_stub = _count_words(text.forms) < settings.least_length * _count_words(source)
        if not plain and (is_stub or not (added or self._negates(removed))):
            return Verdict(confidence, ERASED, is_harmful=True)
        if confidence < settings.least_confidence:
            return Verdict(confidence, STYLE_MISSED)
        if any(self._is_stuck_on(removed, added, target) for target in plain):
            return Verdict(confidence, STUCK_ON)
        if any(self._has_leftover(text, target) or self._has_old_clause(text, target) for target in plain):
            return Verdict(confidence, CLAUSE_LEFT)
        if is_stub or self._content(removed) > settings.most_erased:
            return Verdict(confidence, ERASED)
        is_swap = min(self._content(removed), self._content(added)) > settings.most_swapped
        return Verdict(confidence, INVENTED if is_swap or self._content(added) > settings.most_invented else None)

    def _is_stuck_on(self, removed: Sequence[str], added: Sequence[str], target: Target) -> bool:
        """Whether nothing that stood against the target went, or was negated."""
        if self._negates([*removed, *added]):
            return False
        return not any(self._logit(form, target) < -self._settings.neutral_logit for form in removed)

    def _has_leftover(self, text: _Text, target: Target) -> bool:
        """Whether a word stands strongly against the target, and is neither a negation nor negated."""
        for clause, _ in text.clauses:
            for at, form in enumerate(clause):
                is_strong = self._logit(form, target) < -self._settings.leftover_logit
                if is_strong and not self._negates(clause[max(at - _NEGATED_WORDS, 0) : at + 1]):
                    return True
        return False

    def _has_old_clause(self, text: _Text, target: Target) -> bool:
        limit = -self._settings.clause_logit
        return any(
            odds[target.style] < limit and any(self._logit(form, target) < limit for form in clause)
            for clause, odds in text.clauses
        )

    def _content(self, forms: Sequence[str]) -> float:
        """The rarity of the words that lean toward no style, which are what a text is about."""
        words = [form for form in forms if has_letters(form) and form not in self._auxiliaries]
        content = [form for form in words if not self._has_style(form)]
        return sum(max(self._known.surprisal(form) - _FUNCTION_WORD_SURPRISAL, 0) for form in content)

    def _negates(self, forms: Sequence[str]) -> bool:
        return any(form in self._rules.negations for form in forms)

    def _logit(self, form: str, target: Target) -> float:
        """A word that the model does not know shows nothing, whatever its pieces suggest."""
        return self._word_logits[form][target.style] if form in self._word_logits else 0.0

    def _has_style(self, form: str) -> bool:
        return max(map(abs, self._word_logits.get(form, [0]))) > self._settings.neutral_logit

    def _classify(self, texts: Sequence[list[str]], sources: Sequence[list[str]] = ()) -> list[_Text]:
        """One pass over the texts, their clauses, and the words of both that have not been read before."""
        clauses = [self._clauses(forms) for forms in texts]
        forms = dict.fromkeys(form for own in (*texts, *sources) for form in own)
        words = [form for form in forms if form not in self._word_logits and form in self._known]
        rows = [*texts, *(clause for own in clauses for clause in own), [], *([form] for form in words)]
        odds = iter(self._classifier(self._vocabulary.tokens(rows)).tolist())

        whole = list(islice(odds, len(texts)))
        parts = [[(clause, next(odds)) for clause in own] for own in clauses]
        empty = next(odds)
        for form, alone in zip(words, odds, strict=True):
            self._word_logits[form] = [own - base for own, base in zip(alone, empty, strict=True)]
        return [*map(_Text, texts, whole, parts)]

    def _clauses(self, forms: Sequence[str]) -> list[list[str]]:
        """The stretches between pauses and conjunctions."""
        clauses: list[list[str]] = [[]]
        for form in forms:
            if form in PAUSES or form in self._rules.conjunctions:
                clauses.append([])
            else:
                clauses[-1].append(form)
        return [clause for clause in clauses if clause]


def _count_words(forms: Sequence[str]) -> int:
    return sum(map(has_letters, forms))


def _confidence(odds: Odds, target: Target) -> float:
    """One less the distance of the style's probability from the target's level."""
    probability = (1 + math.tanh(odds[target.style] / 2)) / 2
    return 1 - abs(probability - target.level)
