"""Proposing edits: choose the spans to blank, and have the decoder fill each."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.models.styles import FillingModel
from emb2emb_fast.ops.beam_search import beam_search
from emb2emb_fast.ops.reference.beam_search import Blanks
from emb2emb_fast.rewriting.editors.blank_fill.lexicon import Lexicon
from emb2emb_fast.rewriting.editors.blank_fill.scoring import Scorer
from emb2emb_fast.rewriting.editors.blank_fill.settings import BlankFillSettings
from emb2emb_fast.rewriting.editors.blank_fill.tables import Slots, best, splice
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.tokenizer import MASK, PAD, START


class Spans(NamedTuple):
    """Each [B, K]. An empty span is a gap between two words."""

    start: Tensor
    stop: Tensor
    in_use: Tensor


def blanked(words: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    ones = torch.ones_like(start)
    return splice(words, start, stop, MASK * ones[:, None], ones)


def choose_spans(
    words: Tensor, logits: Tensor, going: Tensor, lexicon: Lexicon, scorer: Scorer, settings: BlankFillSettings
) -> Spans:
    """The spans that hide the most of the wrong style for their size, and the gaps before the most telling words.

    `words` [B, W] is each source's present draft, and `logits` [B] its log-odds. Only the `going` [B] get any.
    """
    longest = settings.longest_span
    is_real = (words != PAD) & going[:, None]
    is_free = F.pad(is_real & ~lexicon.fixed[words], (0, longest - 1))
    allowed = is_free.unfold(1, longest, 1).cumprod(2).bool()  # [B, W, longest], by start and then by size

    slots = Slots(allowed.flatten(1))
    start = slots.columns // longest
    stop = (start + slots.columns % longest + 1).clamp(max=words.shape[1])
    wrong_before = F.pad(scorer.wrong_style_logit[words].cumsum(1), (1, 0))
    hidden_wrong = wrong_before[slots.rows, stop] - wrong_before[slots.rows, start]
    gain = scorer.logit(blanked(words[slots.rows], start, stop)) - logits[slots.rows]
    gain = slots.spread(gain + settings.span_word_weight * hidden_wrong, -torch.inf).view(allowed.shape)

    worth = (gain - settings.span_cost * torch.arange(longest, device=words.device)).flatten(1)
    columns = best(worth, settings.spans)
    start = columns // longest
    spans = Spans(start, start + columns % longest + 1, allowed.flatten(1).gather(1, columns))

    is_open = is_real & ~lexicon.sealed[words]
    word_gain = gain[..., 0].masked_fill(~allowed[..., 0], 0)
    start = best(word_gain.masked_fill(~is_open, -torch.inf), settings.gaps)
    gaps = Spans(start, start, is_open.gather(1, start))

    start, stop, in_use = (torch.cat(pair, 1) for pair in zip(spans, gaps, strict=True))
    return Spans(start.masked_fill(~in_use, 0), stop.masked_fill(~in_use, 0), in_use)


def fill_spans(
    words: Tensor,
    spans: Spans,
    model: FillingModel,
    lexicon: Lexicon,
    choices: Tensor,
    target: Target,
    settings: BlankFillSettings,
) -> tuple[Tensor, Tensor]:
    """New drafts [B, spans × fills, W'], and the decoder's log probability of each one's fill; -inf for none."""
    slots = Slots(spans.in_use)
    parents, start, stop = words[slots.rows], slots.take(spans.start), slots.take(spans.stop)
    tokens = lexicon.tokens(blanked(parents, start, stop))
    place = (tokens == MASK).byte().argmax(1)
    closers = tokens.gather(1, place[:, None] + 1)[:, 0]

    autoencoder = model.autoencoder
    scale = settings.offset_scale * (2 * target.level - 1)
    z = model.move_for_filling(autoencoder.encode_tokens(tokens), target.style, scale)
    found = beam_search(
        autoencoder.decoder_weights(),
        autoencoder.first_state(z),
        Blanks(tokens, place, closers, choices),
        START,
        max_tokens=settings.longest_fill,
        beam=settings.beam,
        results=settings.fills,
        floor=settings.least_fill_score,
    )

    filled = Slots(found.scores.isfinite())
    parents, start, stop = parents[filled.rows], start[filled.rows], stop[filled.rows]
    sizes = filled.take(found.lengths)
    fills = recognize_kept_words(parents, start, stop, filled.take(found.tokens), sizes, lexicon)
    drafts = slots.spread(filled.spread(splice(parents, start, stop, fills, sizes), PAD), PAD)
    return drafts.flatten(1, 2), slots.spread(found.scores.float(), -torch.inf).flatten(1)


def recognize_kept_words(
    words: Tensor, start: Tensor, stop: Tensor, fills: Tensor, sizes: Tensor, lexicon: Lexicon
) -> Tensor:
    """Where a fill [N, F] repeats the word that stood as far from either end of its span, it is that word still.

    The words that are recognised keep their order.
    """
    at = torch.arange(fills.shape[1], device=fills.device)
    start, stop, sizes = start[:, None], stop[:, None], sizes[:, None]

    def old_words(places: Tensor) -> tuple[Tensor, Tensor]:
        """Those at `places` [N, F], and whether the fill repeats each."""
        old = words.gather(1, places.clamp(0, words.shape[1] - 1))
        is_inside = (places >= start) & (places < stop) & (at < sizes)
        return old, is_inside & (lexicon.spelling[old] == fills)

    front_places, back_places = start + at, stop - sizes + at
    front, matches_front = old_words(front_places)
    back, matches_back = old_words(back_places)
    # [N, F, F]: whether a match from the back, and one from the front, lie in the same order in the span and the fill.
    in_order = (back_places[:, :, None] - front_places[:, None]).sign() == (at[:, None] - at).sign()
    matches_back = matches_back & (in_order | ~matches_front[:, None]).all(2)
    return torch.where(matches_front, front, torch.where(matches_back, back, fills))
