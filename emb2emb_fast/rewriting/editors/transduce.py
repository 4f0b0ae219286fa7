"""A beam search over the steps of a transducer that pairs have taught. One pass edits every clause.

Shapes: B passages of T words, with their end marks; N hypotheses in all.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor

from emb2emb_fast.autoencoders.decoding import look_every
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import Stored
from emb2emb_fast.models.scripts import WordTable, padded
from emb2emb_fast.models.styles import TransducerModel
from emb2emb_fast.models.transducer import COPY, DROP, WRITE, Sources, Words
from emb2emb_fast.ops.reference.search import State, search
from emb2emb_fast.rewriting.editors.blank_fill.editor import BlankFill, source_of
from emb2emb_fast.rewriting.editors.blank_fill.lexicon import Source
from emb2emb_fast.rewriting.editors.blank_fill.settings import BlankFillSettings
from emb2emb_fast.rewriting.editors.blank_fill.tables import Slots
from emb2emb_fast.rewriting.parts import Few, Many, Positive, StoredSettings, Weight, candidate, required, stored
from emb2emb_fast.rewriting.protocols import Candidate, Options
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.articles import with_fitting_articles
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.tokenizer import START

_HYPOTHESES = 2048  # at a time
_PLAIN_LOGIT = 3.0  # log-odds beyond this, either way, change nothing


class TransduceSettings(Stored, frozen=True):
    beam: Many = 10
    new_words: Few = 4  # tried at each step
    spare_steps: Few = 10  # the most words that it writes
    copy_weight: Positive = 1.5  # of a copy's log probability, at strength 1
    word_weight: Positive = 0.7  # below 1, since an edit is no worse for having many synonyms
    unlikely_writing: Weight = 6.0  # nats; no word is tried where writing costs more
    reranked: Few = 8  # the results that the text classifier reads
    style_weight: Weight = 0.3  # nats for each unit of its log-odds, at strength 1
    graded: BlankFillSettings = BlankFillSettings()  # for a target between two styles, of which pairs teach nothing


class Transduce:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, TransducerModel, "a model of styles that pairs have taught")
        self._settings = msgspec.convert(settings, TransduceSettings)
        self._graded = BlankFill(model, stored(self._settings.graded))
        self._own_forms = ["", *self._model.own_words]

    def propose(
        self, passages: Sequence[Passage], targets: Sequence[Target], options: Options
    ) -> list[Iterator[Candidate]]:
        if targets[0].is_graded:
            return self._graded.propose(passages, targets, options)
        order = sorted(range(len(passages)), key=lambda number: len(passages[number].words))
        beam = max(options.beam, self._settings.beam)
        size = _HYPOTHESES // beam
        found: dict[int, Iterator[Candidate]] = {}
        for at in range(0, len(order), size):
            rows = order[at : at + size]
            own = self._search([passages[row] for row in rows], targets[0].style, beam, options)
            found.update(zip(rows, own, strict=True))
        return [found[number] for number in range(len(passages))]

    @cached_property
    def _writing(self) -> "_Writing":
        model = self._model
        words = WordTable(model, [self._own_forms]).words
        places = torch.arange(len(self._own_forms), device=model.device)
        return _Writing(model.transducer.vectors(words, places), words.last_piece, places == 0)

    def _search(
        self, passages: Sequence[Passage], style: int, beam: int, options: Options
    ) -> list[Iterator[Candidate]]:
        model, settings = self._model, self._settings
        sources = [source_of(passage, model.vocabulary.words) for passage in passages]
        numbers = [[at for at, form in enumerate(source.forms) if form] for source in sources]
        forms = [[source.forms[at] for at in own] for source, own in zip(sources, numbers, strict=True)]
        table = WordTable(model, forms)
        writing = self._writing
        if options.banned:
            is_banned = [form in ("", *options.banned) for form in self._own_forms]
            writing = writing._replace(is_banned=torch.tensor(is_banned, device=model.device))

        limits = _limits(sources, numbers, model.device)
        weighted = msgspec.structs.replace(settings, copy_weight=settings.copy_weight * options.strength)
        space = _Steps(model, table.words, table.read(forms, style).sources, limits, writing, weighted)
        steps = max(map(len, forms)) + settings.spare_steps
        results = max(options.wanted + 1, settings.reranked)
        found = search(space, space.begin(), steps, beam, results, period=look_every(writing.vectors))

        ranked: list[list[_Scored]] = []
        for own, *row in zip(numbers, *(part.tolist() for part in found), strict=True):
            longest = len(own) + settings.spare_steps  # whatever the other passages of the batch allow
            ended = ((path[:size], score) for path, size, score in zip(*row, strict=True) if size <= longest)
            ranked.append([_Scored([*self._draft(path, own)], score) for path, score in ended if math.isfinite(score)])
        return [*map(self._candidates, passages, self._reranked(ranked, sources, style, options.strength))]

    def _reranked(
        self, ranked: Sequence[list["_Scored"]], sources: Sequence[Source], style: int, strength: float
    ) -> Iterator[list["_Scored"]]:
        """Among the first few, a word that plainly has the style beats a mild synonym."""
        count, weight = self._settings.reranked, self._settings.style_weight * strength
        texts = [
            [item if isinstance(item, str) else source.forms[item] for item in draft]
            for source, own in zip(sources, ranked, strict=True)
            for draft, _ in own[:count]
        ]
        logits = self._model.style_odds(texts)[:, style].clamp(-_PLAIN_LOGIT, _PLAIN_LOGIT).tolist() if texts else []
        costs = (weight * (_PLAIN_LOGIT - logit) for logit in logits)
        for own in ranked:
            first = [_Scored(draft, score - next(costs)) for draft, score in own[:count]]
            yield [*sorted(first, key=lambda one: -one.score), *own[count:]]

    def _candidates(self, passage: Passage, ranked: Sequence["_Scored"]) -> Iterator[Candidate]:
        for with_stop, score in ranked:
            draft = [item for item in with_stop if item != len(passage.words)]  # a bare word was lent a full stop
            if self._model.config.text.language == "en":
                draft = with_fitting_articles(passage, draft)
            yield candidate(self._model, passage, draft, score)

    def _draft(self, path: Sequence[int], numbers: Sequence[int]) -> Iterator[int | str]:
        unread = iter(numbers)
        for step in path:
            if step >= WRITE:
                yield self._own_forms[step - WRITE]
            elif step == COPY:
                yield next(unread)
            else:
                next(unread)


class _Scored(NamedTuple):
    draft: list[int | str]
    score: float


class _Writing(NamedTuple):
    """For any other word, and then for each of the transducer's own."""

    vectors: Tensor
    last_piece: Tensor
    is_banned: Tensor


class _Limits(NamedTuple):
    """Each [B, T]."""

    fixed: Tensor  # the word must stay
    sealed: Tensor  # nothing may be inserted before it


def _limits(sources: Sequence[Source], numbers: Sequence[Sequence[int]], device: torch.device) -> _Limits:
    both = list(zip(sources, numbers, strict=True))
    fixed = [[*(source.fixed[at] for at in own), True] for source, own in both]
    sealed = [[source.sealed[at] for at in (*own, -1)] for source, own in both]
    return _Limits(padded(fixed, device).bool(), padded(sealed, device).bool())


class _Hypotheses(NamedTuple):
    rows: Tensor  # of their passages
    pointer: Tensor  # the next word of the source
    edit_start: Tensor  # where the pointer stood after the last copy
    action: Tensor  # the last
    is_edited: Tensor
    vector: Tensor  # of the word that the last action took
    piece: Tensor  # that word's last
    decoder_hidden: Tensor
    decoder_cell: Tensor
    context_hidden: Tensor
    context_cell: Tensor


class _Steps:
    """The space of the search. A path records COPY, DROP, or WRITE plus a word's place among the transducer's own."""

    def __init__(
        self,
        model: TransducerModel,
        words: Words,
        sources: Sources,
        limits: _Limits,
        writing: _Writing,
        settings: TransduceSettings,
    ) -> None:
        self._model = model
        self._network = model.transducer
        self._words = words
        self._sources = sources
        self._limits = limits
        self._writing = writing
        self._settings = settings
        self._encoded = self._network.encode(words, sources)
        self._vectors = self._network.vectors(words, torch.arange(len(words.own), device=model.device))

    def begin(self) -> State:
        rows = torch.arange(len(self._sources.words), device=self._model.device)
        zeros = torch.zeros_like(rows)
        decoder = self._vectors.new_zeros(len(rows), self._network.decoder.hidden_size)
        context = self._vectors.new_zeros(len(rows), self._model.language_model.lstm.hidden_size)
        start = zeros + COPY, zeros.bool(), self._vectors[zeros], zeros + START
        return _Hypotheses(rows, zeros, zeros, *start, decoder, decoder, context, context)

    def expand(self, state: State, scores: Tensor) -> tuple[Tensor, Tensor, State]:
        live = Slots(scores.isfinite()[:, None])
        now = self._advanced(_Hypotheses._make(part[live.rows] for part in state))
        hidden, context = self._hidden(now)
        copying, dropping, writing = self._network.actions(hidden).log_softmax(1).unbind(1)
        place = now.rows, now.pointer

        copying = self._settings.copy_weight * copying
        is_end = now.pointer == self._sources.lengths[now.rows] - 1
        dropping = dropping.masked_fill(self._limits.fixed[place] | (now.action == WRITE), -torch.inf)
        is_sealed = self._limits.sealed[place] & (now.pointer == now.edit_start)
        writings, words = self._writings(writing.masked_fill(is_sealed, -torch.inf), hidden, context)

        closed = copying.masked_fill(~(is_end & now.is_edited), -torch.inf)
        extended = torch.cat([copying.masked_fill(is_end, -torch.inf)[:, None], dropping[:, None], writings], 1)
        return (
            scores + live.spread(closed, -torch.inf)[:, 0],
            scores[:, None] + live.spread(extended, -torch.inf)[:, 0],
            tuple(live.spread(part, 0)[:, 0] for part in (*now, words)),
        )

    def advance(self, state: State, actions: Tensor) -> tuple[Tensor, State]:
        now, offered = _Hypotheses._make(state[:-1]), state[-1]
        word = offered.gather(1, (actions - WRITE).clamp(min=0)[:, None])[:, 0]
        read = self._sources.words[now.rows, now.pointer]
        writes = actions >= WRITE
        pointer = (now.pointer + ~writes).minimum(self._sources.lengths[now.rows] - 1)
        return (WRITE + word).where(writes, actions), now._replace(
            pointer=pointer,
            edit_start=pointer.where(actions == COPY, now.edit_start),
            action=actions.clamp(max=WRITE),
            is_edited=now.is_edited | (actions != COPY),
            vector=self._writing.vectors[word].where(writes[:, None], self._vectors[read]),
            piece=self._writing.last_piece[word].where(writes, self._words.last_piece[read]),
        )

    def _advanced(self, now: _Hypotheses) -> _Hypotheses:
        """Once both LSTMs have read the last step. The language model reads no word that was dropped."""
        network, language_model = self._network, self._model.language_model
        inputs = network.decoder_input(now.action, now.vector, self._encoded.for_decoder[now.rows, now.pointer])
        decoder = torch.lstm_cell(inputs, [now.decoder_hidden, now.decoder_cell], *network.decoder.parameters())

        reading = Slots((now.action != DROP)[:, None])
        rows, stays = reading.rows, (now.action == DROP)[:, None]
        inputs = language_model.embedding(now.piece[rows]) + language_model.style_input[self._sources.styles[:1]]
        before = [now.context_hidden[rows], now.context_cell[rows]]
        hidden, cell = torch.lstm_cell(inputs, before, *language_model.lstm.parameters())
        return now._replace(
            decoder_hidden=decoder[0],
            decoder_cell=decoder[1],
            context_hidden=now.context_hidden.where(stays, reading.spread(hidden, 0)[:, 0]),
            context_cell=now.context_cell.where(stays, reading.spread(cell, 0)[:, 0]),
        )

    def _hidden(self, now: _Hypotheses) -> tuple[Tensor, Tensor]:
        """What decides the next step, and the language model's features."""
        language_model, encoded, place = self._model.language_model, self._encoded, (now.rows, now.pointer)
        context = language_model.projection(now.context_hidden) + language_model.style_output[self._sources.styles[:1]]
        fit = self._model.fit(context, self._words.first_piece[self._sources.words[place]])
        dropped = encoded.before[place] - encoded.before[now.rows, now.edit_start]
        count = now.pointer - now.edit_start
        return self._network.hidden(now.decoder_hidden, context, fit, encoded.for_head[place], dropped, count), context

    def _writings(self, writing: Tensor, hidden: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """What each of the likeliest new words adds to a score, and their places: both [N, new words]."""
        settings = self._settings
        likely = Slots((writing > -settings.unlikely_writing)[:, None])
        logits = self._network.word_logits(hidden[likely.rows], context[likely.rows], self._model.own_embeddings)
        chances = logits.log_softmax(1).masked_fill_(self._writing.is_banned, -torch.inf)
        best, words = chances.topk(min(settings.new_words, chances.shape[1]))
        added = writing[:, None] + settings.word_weight * likely.spread(best, -torch.inf)[:, 0]
        return added, likely.spread(words, 0)[:, 0]
