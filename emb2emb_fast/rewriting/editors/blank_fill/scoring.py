"""What a draft is worth: its style, its fluency, and how little it changed.

Every term takes word ids [N, W], and some the number [N] of each draft's source, and gives one value a draft.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.models.styles import FillingModel
from emb2emb_fast.rewriting.editors.blank_fill.lexicon import Lexicon
from emb2emb_fast.rewriting.editors.blank_fill.settings import BlankFillSettings
from emb2emb_fast.rewriting.editors.blank_fill.tables import lengths
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.tokenizer import END, PAD

_FUNCTION_WORD_SURPRISAL = 4.0  # words commoner than this carry no content
_LONGEST_NGRAM = 4
_ECHO_DISTANCES = 1, 2, 3
_CAP_SHARPNESS = 0.7


class Scores(NamedTuple):
    value: Tensor
    logit: Tensor  # the text classifier's log-odds of the target
    wrong_style: Tensor  # how far parts of the draft still lean against it


class Scorer:
    """One strong word can carry the classifier ("great and rude"), so it also reads each word and window alone."""

    def __init__(
        self, model: FillingModel, lexicon: Lexicon, token_odds: Tensor, target: Target, settings: BlankFillSettings
    ) -> None:
        """`token_odds` is what `odds_of_each_token` gives."""
        self._model = model
        self._lexicon = lexicon
        self._target = target
        self._settings = settings
        ids = torch.arange(len(lexicon), device=token_odds.device)
        self._is_new = ids < lexicon.first_source_id
        self._source_lengths = lengths(lexicon.sources)
        source_odds = self._odds(lexicon.sources)
        self._source_shares = source_odds.sigmoid()
        self.source_logits = target.logit(source_odds)

        # These tables are indexed by id.
        word_logit = self._word_logits(token_odds, ids[lexicon.first_source_id :])
        self.wrong_style_logit = (-word_logit - settings.neutral_word_logit).relu()
        self._rarity = (lexicon.surprisal - _FUNCTION_WORD_SURPRISAL).relu()
        content = self._rarity.masked_fill(word_logit.abs() >= settings.neutral_word_logit, 0)
        worth = settings.removal_cost * lexicon.surprisal + settings.content_cost * content
        self._worth_keeping = worth.masked_fill(self._is_new, 0)

    def cheap_score(self, words: Tensor, owners: Tensor) -> Scores:
        """All but what needs the language model."""
        settings, odds = self._settings, self._odds(words)
        logit = self._target.logit(odds)
        wrong_style = self.wrong_words(words)
        value = (
            settings.style_reward * self.capped(logit)
            - settings.wrong_style_cost * wrong_style
            - settings.drift_cost * self.drift(odds, owners)
            - settings.edit_cost * self.changed_ngrams(words, owners)
            - settings.echo_cost * self.echoes(words)
            + self.kept(words)
        )
        return Scores(value, logit, wrong_style)

    def full_score(self, words: Tensor, cheap: Scores) -> Scores:
        """Adds fluency, and the window that leans furthest the wrong way."""
        settings, tokens = self._settings, self._lexicon.tokens(words)
        window = settings.window_weight * self.wrong_window(tokens)
        value = (
            cheap.value
            + self.fluency(tokens)
            + settings.addition_credit * self.added(words)
            - settings.wrong_style_cost * window
        )
        return Scores(value, cheap.logit, cheap.wrong_style + window)

    def logit(self, words: Tensor) -> Tensor:
        return self._target.logit(self._odds(words))

    def capped(self, logit: Tensor) -> Tensor:
        cap = self._settings.style_cap
        return cap - F.softplus(cap - logit, beta=_CAP_SHARPNESS)

    def wrong_words(self, words: Tensor) -> Tensor:
        return self.wrong_style_logit.take(words).sum(1)

    def wrong_window(self, tokens: Tensor) -> Tensor:
        worst = self._model.text_classifier.worst_window(tokens)[:, self._target.style]
        return (-worst - self._settings.neutral_window_logit).relu()

    def drift(self, odds: Tensor, owners: Tensor) -> Tensor:
        """How far the probabilities of the other aspects' styles have moved, from log-odds [N, styles]."""
        change = (odds.sigmoid() - self._source_shares[owners]).abs()
        change[:, self._model.aspects.spans[self._target.aspect]].zero_()
        return change.sum(1) / 2

    def changed_ngrams(self, words: Tensor, owners: Tensor) -> Tensor:
        """A source's words have consecutive ids, so an n-gram that survived is a run of them."""
        longer = torch.maximum(lengths(words), self._source_lengths[owners])
        follows = words.diff(dim=1) == 1
        survived = ~self._is_new.take(words)  # for the n-gram that starts at each word
        changed = longer - survived.sum(1)
        for n in range(2, _LONGEST_NGRAM + 1):
            survived = survived[:, :-1] & follows[:, n - 2 :]
            changed += (longer - n + 1).clamp(min=0) - survived.sum(1)
        return changed

    def echoes(self, words: Tensor) -> Tensor:
        """The rarity of words that an edit made repeat one of the three before them, as in "rude and rude"."""
        spelling = self._lexicon.spelling.take(words)
        is_echo = torch.zeros_like(words, dtype=torch.bool)
        for distance in _ECHO_DISTANCES:
            repeats = spelling[:, distance:] == spelling[:, :-distance]
            as_in_source = words[:, distance:] - words[:, :-distance] == distance
            is_echo[:, distance:] |= repeats & ~as_in_source
        return self._rarity.take(words).masked_fill(~is_echo, 0).sum(1)

    def kept(self, words: Tensor) -> Tensor:
        return self._worth_keeping.take(words).sum(1)

    def added(self, words: Tensor) -> Tensor:
        """The surprisal of the new words."""
        return self._lexicon.surprisal.take(words).masked_fill(~self._is_new.take(words), 0).sum(1)

    def fluency(self, tokens: Tensor) -> Tensor:
        return self._model.language_model.log_probabilities(tokens, self._target.style).sum(1)

    def _odds(self, words: Tensor) -> Tensor:
        return self._model.text_classifier(self._lexicon.tokens(words)).float()

    def _word_logits(self, token_odds: Tensor, source_ids: Tensor) -> Tensor:
        """For every id, what its word adds to an empty text's log-odds; 0 for one that may not go."""
        own_odds = self._odds(F.pad(source_ids[:, None], (0, 1), value=END))
        logits = self._target.logit(torch.cat([token_odds, own_odds]))
        return (logits - logits[PAD]).masked_fill(self._lexicon.fixed, 0)


def odds_of_each_token(model: FillingModel) -> Tensor:
    """The log-odds [tokens, styles] of each token as a whole text. Padding stands for the empty one."""
    tokens = torch.arange(len(model.vocabulary), device=model.device)
    texts = F.pad(tokens[:, None], (0, 1), value=END)
    texts[PAD] = texts[PAD].flip(0)
    return model.text_classifier(texts).float()
