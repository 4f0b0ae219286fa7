"""What a draft is worth: its style, its fluency, and how little it changed."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.rewriting.aspects import Aim
from emb2emb_fast.rewriting.editing.drafts import Drafts
from emb2emb_fast.rewriting.editing.lexicon import Lexicon
from emb2emb_fast.rewriting.editing.settings import Settings
from emb2emb_fast.rewriting.style_model import StyleModel
from emb2emb_fast.text.tokenizer import END

_FUNCTION_WORD_SURPRISAL = 4.0  # words commoner than this carry no content


class Appraisal(NamedTuple):
    value: Tensor
    odds: Tensor  # the critic's log-odds of the target style
    leftover: Tensor  # how far parts of the draft still lean against it

    def select(self, rows: Tensor) -> "Appraisal":
        return Appraisal(*(part[rows] for part in self))


class Scorer:
    """One strong word can carry the critic ("great and rude"), so it also reads each word and each stretch alone."""

    def __init__(self, model: StyleModel, lexicon: Lexicon, aim: Aim, settings: Settings) -> None:
        self._model, self._lexicon, self._aim, self._settings = model, lexicon, aim, settings
        ids = torch.arange(len(lexicon), device=model.device)
        self._is_new = ids < lexicon.first_source_id
        movable = torch.cat([model.writable, ids[~self._is_new & ~lexicon.fixed]])
        lean = self.odds(F.pad(movable[:, None], (0, 1), value=END)) - self.odds(ids[END].view(1, 1))
        lean = lean.new_zeros(len(lexicon)).index_put((movable,), lean)
        self.opposition = (-lean - settings.neutral_lean).relu()
        self._rarity = (lexicon.surprisal - _FUNCTION_WORD_SURPRISAL).relu()
        content = self._rarity * (lean.abs() < settings.neutral_lean)
        self._worth_keeping = (
            settings.removal_cost * lexicon.surprisal + settings.content_cost * content
        ) * ~self._is_new
        self._source_lengths = lexicon.sources.lengths()
        self._held = [style for style, aspect in enumerate(model.aspects.aspect_of) if aspect != aim.aspect]
        self._held_shares = self._all_odds(lexicon.sources.words)[:, self._held].sigmoid()

    def odds(self, words: Tensor) -> Tensor:
        return self._aim.merit(self._all_odds(words))

    def glance(self, drafts: Drafts) -> Appraisal:
        """The part of the value that is cheap to find."""
        settings, words = self._settings, drafts.words
        all_odds, leftover = self._all_odds(words), self.opposition[words].sum(1)
        odds = self._aim.merit(all_odds)
        drift = (all_odds[:, self._held].sigmoid() - self._held_shares[drafts.owners]).abs().sum(1) / 2
        value = (
            settings.style_weight * (settings.style_cap - F.softplus(settings.style_cap - odds, beta=0.7))
            - settings.leftover_cost * leftover
            - settings.drift_cost * drift
            - settings.edit_cost * self._changed_ngrams(drafts)
            - settings.echo_cost * self._echoes(words)
            + self._worth_keeping[words].sum(1)
        )
        return Appraisal(value, odds, leftover)

    def read(self, drafts: Drafts, glance: Appraisal) -> Appraisal:
        """Adds fluency, and the stretch of text that leans furthest the wrong way."""
        settings, words, tokens = self._settings, drafts.words, self._lexicon.tokens(drafts.words)
        fluency = self._model.language_model.log_probabilities(tokens, self._aim.style).sum(1)
        credit = settings.addition_credit * (self._lexicon.surprisal[words] * self._is_new[words]).sum(1)
        worst = self._model.critic.stretches(tokens)[:, :, self._aim.style].amin(1)
        stretch = settings.stretch_weight * (-worst - settings.neutral_stretch).relu()
        return Appraisal(
            glance.value + fluency + credit - settings.leftover_cost * stretch, glance.odds, glance.leftover + stretch
        )

    def _all_odds(self, words: Tensor) -> Tensor:
        return self._model.critic(self._lexicon.tokens(words)).float()

    def _changed_ngrams(self, drafts: Drafts) -> Tensor:
        """A source's words have consecutive ids, so an n-gram that survived is a run of them."""
        run, follows = ~self._is_new[drafts.words], drafts.words.diff(dim=1) == 1
        longer = torch.maximum(drafts.lengths(), self._source_lengths[drafts.owners])
        changed = longer - run.sum(1)
        for n in range(1, 4):
            run = run[:, :-1] & follows[:, n - 1 :]
            changed += (longer - n).clamp(min=0) - run.sum(1)
        return changed

    def _echoes(self, words: Tensor) -> Tensor:
        """The surprisal of words that an edit made repeat one of the three before them, as in "rude and rude"."""
        spelling = self._lexicon.spelling[words]
        echoes = torch.zeros_like(spelling, dtype=torch.bool)
        for distance in (1, 2, 3):
            as_in_source = words[:, distance:] - words[:, :-distance] == distance
            echoes[:, distance:] |= (spelling[:, distance:] == spelling[:, :-distance]) & ~as_in_source
        return (self._rarity[words] * echoes).sum(1)
