"""The editor around the search: which words it may touch, and one search for each target."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import msgspec
from torch import Tensor

from emb2emb_fast.models.base import Model
from emb2emb_fast.models.styles import FillingModel
from emb2emb_fast.rewriting.editors.blank_fill.lexicon import Source
from emb2emb_fast.rewriting.editors.blank_fill.scoring import odds_of_each_token
from emb2emb_fast.rewriting.editors.blank_fill.search import Ranked, search
from emb2emb_fast.rewriting.editors.blank_fill.settings import BlankFillSettings
from emb2emb_fast.rewriting.parts import StoredSettings, candidate, required
from emb2emb_fast.rewriting.protocols import Candidate, Options
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.drafts import Draft
from emb2emb_fast.text.frequencies import Frequencies
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.words import Word, has_letters, is_clitic, is_closing, is_plain, leans_left

_BARE_WORDS = 2


class BlankFill:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, FillingModel, "a model that was trained to fill blanks")
        self._settings = msgspec.convert(settings, BlankFillSettings)

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> list[Iterator[Candidate]]:
        """Each target builds on the best draft for the one before, so the alternatives differ in the last."""
        vocabulary = self._model.vocabulary
        writable = [token for word, token in vocabulary.writable.items() if word not in options.banned]
        if not writable:
            return [iter(()) for _ in passages]
        settings = self._settings.adjusted(options.strength, options.beam)
        originals = [source_of(passage, vocabulary.words) for passage in passages]

        bases: list[Draft] = [range(len(source.forms)) for source in originals]
        sources = originals
        for target in targets[:-1]:
            found = self._search(sources, writable, target, settings)
            bases = [next(_on_top_of(base, ranked))[0] for base, ranked in zip(bases, found, strict=True)]
            sources = [*map(_edited, originals, bases)]
        found = self._search(sources, writable, targets[-1], settings)
        return [*map(self._candidates, passages, map(_on_top_of, bases, found))]

    @cached_property
    def _token_odds(self) -> Tensor:
        return odds_of_each_token(self._model)

    def _search(
        self, sources: Sequence[Source], writable: Sequence[int], target: Target, settings: BlankFillSettings
    ) -> list[Ranked]:
        """In order of length, which spares the text classifier most of the padding."""
        order = sorted(range(len(sources)), key=lambda number: len(sources[number].forms))
        ranked = search(
            self._model, self._token_odds, [sources[number] for number in order], writable, target, settings
        )
        found = dict(zip(order, ranked, strict=True))
        return [found[number] for number in range(len(sources))]

    def _candidates(self, passage: Passage, drafts: Ranked) -> Iterator[Candidate]:
        if sum(map(has_letters, passage.forms)) == 1:  # one word is answered with one
            drafts = iter(sorted(drafts, key=lambda one: not _is_one_new_word(passage, one[0])))
        for draft, value in drafts:
            without_stop = [item for item in draft if item != len(passage.words)]
            yield candidate(self._model, passage, without_stop, value)


def source_of(passage: Passage, known: Frequencies) -> Source:
    """Beside what is protected, this editor leaves punctuation alone, and words that the model never saw.

    A word or two with no full stop are lent one, or the language model would ask for a longer text.
    """
    words = passage.words
    fixed: list[bool] = []
    for at, word in enumerate(words):
        is_ending = at > 0 and fixed[-1] and bool(words[at - 1].form) and is_clitic(word.form)
        fixed.append(passage.protected[at] or is_ending or not is_plain(word.form) or word.form not in known)
    inner = map(_is_sealed, pairwise(words), pairwise(fixed))
    own = [False, *inner, is_closing(words[-1].form)]
    sealed = [first or second for first, second in zip(own, passage.sealed, strict=True)]
    forms = [word.form for word in words]
    if len(passage.forms) <= _BARE_WORDS and all(map(is_plain, passage.forms)) and "." in known:
        return Source([*forms, "."], [*fixed, True], [*sealed, True])
    return Source(forms, fixed, sealed)


def _is_sealed(words: tuple[Word, Word], fixed: tuple[bool, bool]) -> bool:
    left, right = words
    touching = left.end == right.start
    if is_closing(right.form):
        return is_closing(left.form) or (touching and not left.form[-1:].isalnum())
    return all(fixed) or (touching and (fixed[1] or leans_left(right.form)))


def _is_one_new_word(passage: Passage, draft: Draft) -> bool:
    kept = [word.form for at, word in enumerate(passage.words) if at in draft]
    return sum(isinstance(item, str) for item in draft) == 1 and not any(map(has_letters, kept))


def _on_top_of(base: Draft, ranked: Ranked) -> Ranked:
    """Drafts of `base` as drafts of what it was made from; and last, `base` itself."""
    for draft, value in ranked:
        yield [item if isinstance(item, str) else base[item] for item in draft], value
    yield base, -float("inf")


def _edited(source: Source, draft: Draft) -> Source:
    forms = [item if isinstance(item, str) else source.forms[item] for item in draft]
    fixed = [not isinstance(item, str) and source.fixed[item] for item in draft]
    # A gap is sealed still where it lies between the same two words.
    bounded: Draft = [-1, *draft, len(source.forms)]
    gaps = pairwise(bounded)
    sealed = [isinstance(right, int) and left == right - 1 and source.sealed[right] for left, right in gaps]
    return Source(forms, fixed, sealed)
