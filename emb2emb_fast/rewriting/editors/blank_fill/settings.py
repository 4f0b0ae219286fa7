"""How widely the search looks, and what it prefers. The defaults were chosen on Yelp's dev sentences."""

from typing import Annotated

import msgspec
from msgspec import Meta

from emb2emb_fast.models.config import Stored
from emb2emb_fast.rewriting.parts import Few, Many, Weight

_MOST_ROUNDS = 8


class BlankFillSettings(Stored, frozen=True):
    # Proposing.
    rounds: Few = 3  # each makes one edit
    spans: Few = 10  # blanks over words, in a round
    gaps: Few = 2  # blanks between words
    longest_span: Few = 5
    span_cost: Weight = 0.7  # in log-odds a word, so that a longer span must hide more style
    span_word_weight: Weight = 0.5  # the share of its words' own wrong style that a span is credited with
    offset_scale: Weight = 4.0
    longest_fill: Few = 5
    beam: Many = 4
    fills: Many = 6  # for each blank
    least_fill_score: Annotated[float, Meta(ge=-1e6, le=0)] = -10.0
    shortlist: Many = 24  # the drafts of a round that the language model reads
    fill_weight: Weight = 0.7  # of the decoder's score, in drawing up that list

    # Choosing, in nats of the language model's log probability.
    style_reward: Weight = 1.8  # for each unit of the text classifier's log-odds
    style_cap: Weight = 7.0  # log-odds beyond this earn little
    edit_cost: Weight = 0.7  # for each n-gram, up to 4, that differs from the source's
    removal_cost: Weight = 0.75  # times a removed word's surprisal, so that dropping a rare word buys no fluency
    content_cost: Weight = 0.7  # more for a rare word that leans neither way: it is what the text is about
    addition_credit: Weight = 0.4  # times a new word's surprisal, or common words would always win
    drift_cost: Weight = 12.0  # for each other aspect whose probability moves all the way
    echo_cost: Weight = 1.5  # times the surprisal of a word that an edit repeats
    wrong_style_cost: Weight = 2.0  # for each unit of log-odds by which words and windows lean against the target
    neutral_word_logit: Weight = 1.0  # a word may lean this far against it for free
    neutral_window_logit: Weight = 2.0  # and a window of four tokens this far
    window_weight: Weight = 1.0

    # Stopping.
    enough_style: Weight = 5.0
    most_wrong_style: Weight = 1.0

    def adjusted(self, strength: float, beam: int) -> "BlankFillSettings":
        """A greater strength asks for more style, and gives up more of the source for it."""
        return msgspec.structs.replace(
            self,
            beam=max(beam, self.beam),
            fills=max(beam, self.fills),
            rounds=min(max(round(self.rounds * max(strength, 0.5)), 1), max(self.rounds, _MOST_ROUNDS)),
            style_reward=self.style_reward * strength,
            style_cap=self.style_cap * strength**0.5,
            enough_style=self.enough_style * strength,
            wrong_style_cost=self.wrong_style_cost * strength,
            most_wrong_style=self.most_wrong_style / max(strength, 0.1) ** 2,
        )
