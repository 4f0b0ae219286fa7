"""The search: in each round, keep the best of a shortlist of edits, until the passage has the style."""

from collections.abc import Sequence

import torch

from emb2emb_fast.rewriting.aspects import Aim
from emb2emb_fast.rewriting.editing.drafts import best_of_each, join
from emb2emb_fast.rewriting.editing.lexicon import Lexicon, Source
from emb2emb_fast.rewriting.editing.proposals import choose_spans, fill_spans
from emb2emb_fast.rewriting.editing.scoring import Scorer
from emb2emb_fast.rewriting.editing.settings import Settings
from emb2emb_fast.rewriting.style_model import StyleModel


@torch.no_grad()
def edit(model: StyleModel, sources: Sequence[Source], aim: Aim, settings: Settings) -> list[list[str]]:
    """Each source's best version for `aim`, as word forms. One that allows no edit comes back as it is."""
    lexicon = Lexicon(model, sources)
    scorer = Scorer(model, lexicon, aim, settings)
    best = drafts = lexicon.sources
    odds, seen = scorer.odds(drafts.words), lexicon.identities(drafts)
    best_values = torch.full_like(odds, -torch.inf)

    for _ in range(settings.rounds):
        if not len(drafts.owners):
            break
        spans = choose_spans(drafts, odds, lexicon, scorer, settings)
        drafts, fill_scores = fill_spans(drafts, spans, model, lexicon, aim, settings)
        identities = lexicon.identities(drafts)
        fresh = best_of_each(identities, fill_scores, 1)
        fresh = fresh[~torch.isin(identities[fresh], seen) & (drafts.lengths()[fresh] > 1)]
        drafts, fill_scores, identities = drafts.select(fresh), fill_scores[fresh], identities[fresh]

        # The decoder's own score stands in for fluency until the list is short.
        glance = scorer.glance(drafts)
        short = best_of_each(drafts.owners, glance.value + settings.fill_weight * fill_scores, settings.shortlist)
        drafts, seen = drafts.select(short), torch.cat([seen, identities[short]])
        appraisal = scorer.read(drafts, glance.select(short))

        top = best_of_each(drafts.owners, appraisal.value, 1)
        drafts, appraisal = drafts.select(top), appraisal.select(top)
        pool, pool_values = join([best, drafts]), torch.cat([best_values, appraisal.value])
        winners = best_of_each(pool.owners, pool_values, 1)
        best, best_values = pool.select(winners), pool_values[winners]

        # An edit that made things worse is not built on.
        unfinished = (appraisal.odds < settings.enough_style) | (appraisal.leftover > settings.most_leftover)
        going = unfinished & (appraisal.value >= best_values[drafts.owners])
        drafts, odds = drafts.select(going), appraisal.odds[going]
    return [lexicon.forms(words) for words in best.words.tolist()]
