"""What a draft is worth: its style, its fluency, and how little it changed."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.rewriting.editing.drafts import Drafts
from emb2emb_fast.rewriting.editing.lexicon import Lexicon
from emb2emb_fast.rewriting.editing.settings import Settings
from emb2emb_fast.rewriting.model import Model
from emb2emb_fast.text.tokenizer import END


class Appraisal(NamedTuple):
    """All that can be said of drafts without the language model."""

    value: Tensor
    odds: Tensor  # the critic's log-odds of the target style
    leftover: Tensor  # how far single words still lean against it

    def select(self, rows: Tensor) -> "Appraisal":
        return Appraisal(*(part[rows] for part in self))


class Scorer:
    def __init__(self, model: Model, lexicon: Lexicon, style: int, settings: Settings) -> None:
        self._model, self._lexicon, self._style, self._settings = model, lexicon, style, settings
        # One strong word can carry the critic ("great and rude"), so it also reads each word alone.
        ids = torch.cat([model.writable.new_tensor([END]), model.writable, lexicon.sources.words[lexicon.sources.words > END]])
        alone = self.odds(F.pad(ids[:, None], (0, 1), value=END).masked_fill((lexicon.spelling[ids] == END)[:, None] & ids.new_tensor([0, 1]).bool(), 0))
        lean = alone.new_zeros(len(lexicon)).index_put((ids,), alone - alone[0])
        self.opposition = (-lean - settings.neutral_lean).relu() * ~lexicon.fixed
        self._support = (lean - settings.neutral_lean).clamp(0, 3)
        # Keeping a source's word spares its removal cost; a new word earns its credit.
        is_source = torch.arange(len(lexicon), device=lean.device) >= lexicon.first_source_id
        self._word_value = lexicon.surprisal * torch.where(is_source, settings.removal_cost, settings.addition_credit)
        self._source_lengths = lexicon.sources.lengths()

    def odds(self, words: Tensor) -> Tensor:
        return self._model.critic(self._lexicon.tokens(words))[:, self._style].float()

    def appraise(self, drafts: Drafts) -> Appraisal:
        s, odds, leftover = self._settings, self.odds(drafts.words), self.opposition[drafts.words].sum(1)
        if s.local_cost:
            leftover = leftover + s.local_cost * (-self._model.local(self._lexicon.tokens(drafts.words))[..., self._style] - s.local_margin).relu().amax(1)
        value = (
            - s.repeat_cost * self._repeats(drafts) +
            s.style_weight * (s.style_cap - F.softplus(s.style_cap - odds, beta=0.7))
            - s.leftover_cost * leftover
            - s.edit_cost * self._changed_ngrams(drafts)
            + self._word_value[drafts.words].sum(1)
            + s.lean_credit * self._support[drafts.words].amax(1)
        )
        return Appraisal(value, odds, leftover)

    def added_credit(self, drafts: Drafts) -> Tensor:
        return (self._word_value[drafts.words] * (drafts.words < self._lexicon.first_source_id)).sum(1)

    def fluency(self, drafts: Drafts) -> Tensor:
        tokens = self._lexicon.tokens(drafts.words)
        lp = self._model.language_model.log_probabilities(tokens, self._style)
        total = lp.sum(1)
        if self._settings.dip_cost:
            total = total - self._settings.dip_cost * (-(lp + self._lexicon.surprisal[tokens]) - self._settings.dip).relu().sum(1)
        if self._settings.contrast:
            con = lp.sum(1) - self._model.language_model.log_probabilities(tokens, 1 - self._style).sum(1)
            total = total + self._settings.contrast * (7 - F.softplus(7 - con, beta=0.7))
        return total

    def _changed_ngrams(self, drafts: Drafts) -> Tensor:
        """A source's words have consecutive ids, so an n-gram that survived is a run of them."""
        run = drafts.words >= self._lexicon.first_source_id
        follows = drafts.words.diff(dim=1) == 1
        longer = torch.maximum(drafts.lengths(), self._source_lengths[drafts.owners])
        changed = longer - run.sum(1)
        for n in range(1, 4):
            run = run[:, :-1] & follows[:, n - 1 :]
            changed += (longer - n).clamp(min=0) - run.sum(1)
        return changed

    def _repeats(self, drafts: Drafts) -> Tensor:
        """The surprisal of words that echo one of the three before them, as in "rude and rude"."""
        spelling, surprisal = self._lexicon.spelling[drafts.words], self._lexicon.surprisal[drafts.words]
        echoes = torch.zeros_like(spelling, dtype=torch.bool)
        for distance in (1, 2, 3):
            kept_pair = drafts.words[:, distance:] - drafts.words[:, :-distance] == distance
            echoes[:, distance:] |= (spelling[:, distance:] == spelling[:, :-distance]) & ~kept_pair
        return ((surprisal - 4).relu() * echoes).sum(1)
