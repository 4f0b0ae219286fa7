"""How widely the search looks, and what it prefers. The defaults were chosen on Yelp's dev sentences."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    # Proposing.
    rounds: int = 3  # each makes one edit
    spans: int = 10  # blanks over words, in a round
    gaps: int = 2  # blanks between words
    longest_span: int = 5
    span_cost: float = 0.7  # in log-odds a word, so that a longer span must hide more style
    span_lean: float = 0.5  # the share of its words' own opposition that a span is credited with
    offset_scale: float = 4.0
    longest_fill: int = 5
    beam: int = 4
    fills: int = 6  # for each blank
    least_fill_score: float = -10.0
    shortlist: int = 24  # the drafts of a round that the language model reads
    fill_weight: float = 0.7  # of the decoder's score, in drawing up that list

    # Choosing, in nats of the language model's log probability.
    style_weight: float = 1.8
    style_cap: float = 7.0  # log-odds beyond this earn little
    edit_cost: float = 0.7  # for each n-gram, up to 4, that differs from the source's
    removal_cost: float = 0.75  # times a removed word's surprisal, so that dropping a rare word buys no fluency
    content_cost: float = 0.7  # more for a rare word that leans neither way: it is what the text is about
    addition_credit: float = 0.4  # times a new word's surprisal, or common words would always win
    drift_cost: float = 12.0  # for each other aspect whose probability moves all the way
    echo_cost: float = 1.5
    leftover_cost: float = 2.0
    neutral_lean: float = 1.0  # a word may lean this far against the target for free
    neutral_stretch: float = 2.0  # and a stretch of four tokens this far
    stretch_weight: float = 1.0

    # Stopping.
    enough_style: float = 5.0
    most_leftover: float = 1.0

    def at_strength(self, strength: float) -> "Settings":
        """A greater strength asks for more style, and gives up more of the source for it."""
        return replace(
            self,
            rounds=min(round(self.rounds * max(strength, 0.5)), 8),
            style_weight=self.style_weight * strength,
            style_cap=self.style_cap * strength**0.5,
            enough_style=self.enough_style * strength,
            leftover_cost=self.leftover_cost * strength,
            most_leftover=self.most_leftover / max(strength, 0.1) ** 2,
        )
