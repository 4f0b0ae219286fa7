"""How widely the search looks, and what it prefers. The defaults were chosen on Yelp's dev sentences."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Settings:
    # Proposing.
    rounds: int = 3  # each makes one edit
    spans: int = 10  # blanks over words, in a round
    gaps: int = 2  # blanks between words
    longest_span: int = 4
    span_cost: float = 0.7  # in log-odds a word, so that a longer span must hide more style
    span_lean: float = 0.5
    offset_scale: float = 3.0
    longest_fill: int = 4
    beam: int = 4
    fills: int = 6  # for each blank
    least_fill_score: float = -10.0
    shortlist: int = 24  # the drafts of a round that the language model reads
    fill_weight: float = 0.7

    # Choosing. All are in nats of the language model's log probability.
    style_weight: float = 2.5
    style_cap: float = 7.0  # log-odds beyond this earn little
    edit_cost: float = 0.9  # for each n-gram, up to 4, that differs from the source's
    removal_cost: float = 0.7  # times a removed word's surprisal
    addition_credit: float = 0.4  # times a new word's surprisal
    leftover_cost: float = 3.0
    neutral_lean: float = 1.5  # a word may lean this far against the target for free
    contrast: float = 0.0
    local_cost: float = 0.0
    local_margin: float = 1.5
    repeat_cost: float = 2.0
    lean_credit: float = 1.5
    dip_cost: float = 0.0
    dip: float = 2.0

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
            most_leftover=self.most_leftover / strength**2,
        )
