"""The search: each round makes a shortlist of edits and builds on the best, until the passage has the style.

On a GPU the host waits once to send the batch, and once a round to fetch its shortlist.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.models.styles import FillingModel
from emb2emb_fast.ops import gpu
from emb2emb_fast.rewriting.editors.blank_fill.lexicon import Lexicon, Source
from emb2emb_fast.rewriting.editors.blank_fill.proposals import choose_spans, fill_spans
from emb2emb_fast.rewriting.editors.blank_fill.scoring import Scorer, Scores
from emb2emb_fast.rewriting.editors.blank_fill.settings import BlankFillSettings
from emb2emb_fast.rewriting.editors.blank_fill.tables import Slots, best, is_fresh, lengths, needed_width, pick
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.drafts import Draft
from emb2emb_fast.text.tokenizer import PAD

Ranked = Iterator[tuple[Draft, float]]  # drafts with their values, best first


class _Shortlist(NamedTuple):
    words: Tensor  # [B, K, W]
    scores: Scores  # each [B, K]; an empty place has the value -inf


def search(
    model: FillingModel,
    token_odds: Tensor,
    sources: Sequence[Source],
    writable: Sequence[int],
    target: Target,
    settings: BlankFillSettings,
) -> list[Ranked]:
    """The shortlisted drafts of every round, for each source. One that allows no edit has none."""
    lexicon = Lexicon(model.vocabulary, sources, model.device)
    choices = gpu.constant(tuple(writable), torch.int64, lexicon.sources)
    scorer = Scorer(model, lexicon, token_odds, target, settings)

    words = lexicon.sources
    logits = scorer.source_logits
    seen = lexicon.identities(words)[:, None]
    going = torch.ones_like(logits, dtype=torch.bool)
    best_values = torch.full_like(logits, -torch.inf)
    rounds: list[tuple[Tensor, Tensor]] = []
    for _ in range(settings.rounds):
        spans = choose_spans(words, logits, going, lexicon, scorer, settings)
        drafts, fill_scores = fill_spans(words, spans, model, lexicon, choices, target, settings)
        shortlist = _shortlist(drafts, fill_scores, seen, lexicon, scorer, settings)
        seen = torch.cat([seen, lexicon.identities(shortlist.words)], 1)

        top = best(shortlist.scores.value, 1)
        value, logits, wrong_style = (pick(part, top)[:, 0] for part in shortlist.scores)
        is_unfinished = (logits < settings.enough_style) | (wrong_style > settings.most_wrong_style)
        going = is_unfinished & value.isfinite() & (value >= best_values)  # a step for the worse is not built on
        best_values = best_values.maximum(value)
        # A row that has stopped goes back to its source, so that a GPU has something sound to work on.
        words = _either(going, pick(shortlist.words, top)[:, 0], lexicon.sources)

        fetched_words, fetched_values, any_going = _fetch(shortlist, going)
        rounds.append((fetched_words, fetched_values))
        if not any_going:
            break
    return _ranked(rounds, lexicon)


def is_sound(drafts: Tensor, lexicon: Lexicon) -> Tensor:
    """Whether each draft [..., W] has a word beside its end mark, and brings no two marks together, as in "****"."""
    has_tokens = lexicon.piece_counts.take(drafts) > 0
    is_mark = ~has_tokens & (drafts != PAD)
    are_joined = is_mark[..., :-1] & is_mark[..., 1:] & (drafts.diff(dim=-1) != 1)
    return (has_tokens.sum(-1) > 1) & ~are_joined.any(-1)


def _shortlist(
    drafts: Tensor, fill_scores: Tensor, seen: Tensor, lexicon: Lexicon, scorer: Scorer, settings: BlankFillSettings
) -> _Shortlist:
    """The best of `drafts` [B, K, W] that are new. Until the list is short, a fill's score stands in for fluency."""
    in_use = fill_scores.isfinite() & is_sound(drafts, lexicon)
    in_use = in_use & is_fresh(lexicon.identities(drafts), fill_scores, seen)
    slots = Slots(in_use)
    cheap = Scores._make(slots.spread(part, -torch.inf) for part in scorer.cheap_score(slots.take(drafts), slots.rows))
    promise = (cheap.value + settings.fill_weight * fill_scores).masked_fill(~in_use, -torch.inf)
    columns = best(promise, settings.shortlist)

    slots = Slots(pick(in_use, columns))
    words = slots.take(pick(drafts, columns))
    full = scorer.full_score(words, Scores._make(slots.take(pick(part, columns)) for part in cheap))
    return _Shortlist(slots.spread(words, PAD), Scores._make(slots.spread(part, -torch.inf) for part in full))


def _either(condition: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Each row of `first` [B, W1] where `condition` holds, and else that of `second` [B, W2]."""
    width = max(first.shape[1], second.shape[1])
    words = _widened(first, width).where(condition[:, None], _widened(second, width))
    return words[:, : needed_width(lengths(words), width)]


def _widened(words: Tensor, width: int) -> Tensor:
    return F.pad(words, (0, width - words.shape[-1]), value=PAD)


def _fetch(shortlist: _Shortlist, going: Tensor) -> tuple[Tensor, Tensor, bool]:
    """The words, their values and whether any row goes on, brought to the host in one copy."""
    parts = shortlist.words, shortlist.scores.value, going.any()
    joined = torch.cat([part.flatten().float() for part in parts]).cpu()
    words, values, any_going = joined.split([part.numel() for part in parts])
    return words.long().view(shortlist.words.shape), values.view(shortlist.scores.value.shape), bool(any_going)


def _ranked(rounds: Sequence[tuple[Tensor, Tensor]], lexicon: Lexicon) -> list[Ranked]:
    width = max(words.shape[2] for words, _ in rounds)
    words = torch.cat([_widened(words, width) for words, _ in rounds], 1).numpy()
    values = torch.cat([values for _, values in rounds], 1)
    order, numbers = best(values, values.shape[1]).numpy(), values.numpy()

    def drafts(source: int) -> Ranked:
        for column in order[source]:
            if math.isfinite(value := float(numbers[source, column])):
                yield lexicon.draft(source, words[source, column].tolist()), value

    return [drafts(source) for source in range(len(words))]
