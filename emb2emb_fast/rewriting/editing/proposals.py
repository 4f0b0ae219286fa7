"""Proposing edits: blank a span, encode, move z toward the style, and let the decoder write in the blank."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops.beam_search import beam_search
from emb2emb_fast.ops.reference.beam_search import Blanks
from emb2emb_fast.rewriting.aspects import Aim
from emb2emb_fast.rewriting.editing.drafts import Drafts, best_of_each
from emb2emb_fast.rewriting.editing.lexicon import Lexicon
from emb2emb_fast.rewriting.editing.scoring import Scorer
from emb2emb_fast.rewriting.editing.settings import Settings
from emb2emb_fast.rewriting.style_model import StyleModel
from emb2emb_fast.text.tokenizer import MASK, PAD, START


class Spans(NamedTuple):
    rows: Tensor  # of the drafts
    start: Tensor
    stop: Tensor

    def select(self, which: Tensor) -> "Spans":
        return Spans(*(part[which] for part in self))

    def blank(self, drafts: Drafts) -> Tensor:
        ones = torch.ones_like(self.rows)
        return drafts.select(self.rows).splice(self.start, self.stop, MASK * ones[:, None], ones).words


def choose_spans(drafts: Drafts, odds: Tensor, lexicon: Lexicon, scorer: Scorer, settings: Settings) -> Spans:
    """The spans that hide the most of the wrong style for their size, and the gaps before the most telling words."""
    words, longest = drafts.words, settings.longest_span
    free = F.pad((words != PAD) & ~lexicon.fixed[words], (0, longest))
    allowed = free.unfold(1, longest, 1)[:, :-1].cumprod(2).bool()
    rows, start, extra = allowed.nonzero().unbind(1)
    spans = Spans(rows, start, start + extra + 1)
    opposition = F.pad(scorer.opposition[words].cumsum(1), (1, 0))
    gain = scorer.odds(spans.blank(drafts)) - odds[rows]
    gain = gain + settings.span_lean * (opposition[rows, spans.stop] - opposition[rows, start])
    spans = spans.select(best_of_each(rows, gain - settings.span_cost * extra, settings.spans))

    single = gain.new_zeros(words.shape).index_put((rows[extra == 0], start[extra == 0]), gain[extra == 0])
    rows, start = ((words != PAD) & ~lexicon.sealed[words]).nonzero().unbind(1)
    gaps = Spans(rows, start, start).select(best_of_each(rows, single[rows, start], settings.gaps))
    return Spans(*map(torch.cat, zip(spans, gaps, strict=True)))


def fill_spans(
    drafts: Drafts, spans: Spans, model: StyleModel, lexicon: Lexicon, aim: Aim, settings: Settings
) -> tuple[Drafts, Tensor]:
    """New drafts, and the decoder's log probability of each one's fill."""
    autoencoder, tokens = model.autoencoder, lexicon.tokens(spans.blank(drafts))
    z = model.move_for_filling(
        autoencoder.encode_tokens(tokens), aim.style, settings.offset_scale * (2 * aim.level - 1)
    )
    closers = lexicon.first_tokens(drafts.words[spans.rows, spans.stop])
    blanks = Blanks(tokens, (tokens == MASK).byte().argmax(1), closers, model.writable)
    found = beam_search(
        autoencoder.decoder_weights(),
        autoencoder.first_state(z),
        blanks,
        START,
        settings.longest_fill,
        settings.beam,
        settings.fills,
        settings.least_fill_score,
    )
    reached = found.scores.isfinite()
    spans, fills, sizes = spans.select(reached.nonzero()[:, 0]), found.tokens[reached], found.lengths[reached]
    parents = drafts.select(spans.rows)
    fills = _recognize_kept_words(parents.words, spans, fills, sizes, lexicon)
    return parents.splice(spans.start, spans.stop, fills, sizes), found.scores[reached]


def _recognize_kept_words(words: Tensor, spans: Spans, fills: Tensor, sizes: Tensor, lexicon: Lexicon) -> Tensor:
    """Where a fill repeats the word that stood as far from either end of the span, it is that word still."""
    at = torch.arange(fills.shape[1], device=fills.device)
    start, stop = spans.start[:, None], spans.stop[:, None]
    for place in (start + at, stop - sizes[:, None] + at):
        old = words.gather(1, place.clamp(0, words.shape[1] - 1))
        taken = (old[:, :, None] == fills.masked_fill(at >= sizes[:, None], PAD)[:, None]).any(2)
        fills = old.where((place >= start) & (place < stop) & (lexicon.spelling[old] == fills) & ~taken, fills)
    return fills
