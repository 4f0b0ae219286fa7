"""Rewriting into a style: which passages need it, and running a method on those."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from emb2emb_fast.rewriting import moves
from emb2emb_fast.rewriting.aspects import Aim
from emb2emb_fast.rewriting.documents import Part, Verdict, in_groups
from emb2emb_fast.rewriting.editing.drafts import best_of_each
from emb2emb_fast.rewriting.editing.lexicon import Source
from emb2emb_fast.rewriting.editing.search import edit
from emb2emb_fast.rewriting.editing.settings import Settings
from emb2emb_fast.rewriting.style_model import StyleModel
from emb2emb_fast.text.spelling import fixed_words, sealed_gaps

_NEUTRAL = 1.5  # log-odds: among other passages, one must lean further than this to be touched
_SUCCESS = 0.8175  # the confidence at those log-odds
_RUNGS = (0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5, 2.0, 3.0)


def rewrite_texts(
    model: StyleModel, texts: Sequence[Sequence[Part]], aims: Sequence[Aim], method: str, strength: float, beam: int
) -> None:
    """Rewrite the parts of each text that need it, and give every part a verdict for each aim."""
    parts = [part for own in texts for part in own]
    if not parts:
        return
    odds, confidence = _read(model, parts, aims)
    chosen = _choose(odds, confidence, torch.tensor([len(own) for own in texts]))
    needs: dict[tuple[Aim, ...], list[int]] = {}
    for number, flags in enumerate(chosen.tolist()):
        if any(flags) and strength > 0:
            needs.setdefault(tuple(aim for aim, flag in zip(aims, flags, strict=True) if flag), []).append(number)
    for own_aims, numbers in needs.items():
        for group in in_groups([parts[number] for number in numbers]):
            _run(model, group, own_aims, method, strength, beam)
        confidence[numbers] = _read(model, [parts[number] for number in numbers], aims)[1]
    for part, flags, values in zip(parts, chosen.tolist(), confidence.tolist(), strict=True):
        part.verdicts = [Verdict(flag, value, value >= _SUCCESS) for flag, value in zip(flags, values, strict=True)]


def _read(model: StyleModel, parts: Sequence[Part], aims: Sequence[Aim]) -> tuple[Tensor, Tensor]:
    """The critic's log-odds [parts, aims], and one less the distance of its probability from each aim's."""
    odds = torch.cat([model.style_odds([part.forms for part in group]) for group in in_groups(parts)])
    odds = odds[:, [aim.style for aim in aims]].cpu().double()
    return odds, 1 - (odds.sigmoid() - odds.new_tensor([aim.level for aim in aims])).abs()


def _choose(odds: Tensor, confidence: Tensor, sizes: Tensor) -> Tensor:
    """Which parts need rewriting for each aim. `sizes` counts each text's parts.

    A neutral sentence in a review ("We came on Friday.") is left alone. Only where the whole text is
    neutral is a style put into it.
    """
    met = confidence >= _SUCCESS
    chosen = ~met & (odds.abs() > _NEUTRAL)
    owners = torch.repeat_interleave(sizes)
    for aim in range(odds.shape[1]):
        worst = best_of_each(owners, -confidence[:, aim], 1)
        chosen[worst, aim] |= ~torch.isin(owners[worst], owners[chosen[:, aim] | met[:, aim]])
    return chosen


def _run(
    model: StyleModel, parts: Sequence[Part], aims: Sequence[Aim], method: str, strength: float, beam: int
) -> None:
    if method == "auto" and model.config.language_model and model.writable_words:
        settings = Settings().at_strength(strength)
        settings = replace(settings, beam=max(beam, settings.beam), fills=max(beam, settings.fills))
        for aim in aims:
            for part, forms in zip(
                parts, edit(model, [_source(model, part) for part in parts], aim, settings), strict=True
            ):
                part.write(forms, model.writable_words)
        return
    z = model.encode([part.text for part in parts])
    if method == "auto":
        versions = _climb(model, z, [len(part.forms) for part in parts], aims, strength, beam)
    else:
        versions = model.decode(moves.move(model, z, method, aims, strength * model.config.multipliers[method]), beam)
    for part, words in zip(parts, versions, strict=True):
        part.write(model.restore_words(part.forms, words), model.writable_words)


def _source(model: StyleModel, part: Part) -> Source:
    fixed = fixed_words(part.context, part.passage, model.word_counts)
    return Source(part.forms, fixed, sealed_gaps(part.passage.words, fixed))


def _climb(
    model: StyleModel, z: Tensor, lengths: list[int], aims: Sequence[Aim], strength: float, beam: int
) -> list[list[str]]:
    """Where blanks cannot be filled: the weakest move whose text convinces the critic, or else the best."""
    method = model.config.best_move
    versions: list[list[str]] = [[] for _ in z]
    left, best = torch.arange(len(z)), torch.full((len(z),), -torch.inf)
    for rung in _RUNGS:
        tried = model.decode(
            moves.move(model, z[left], method, aims, rung * strength * model.config.multipliers["auto"]), beam
        )
        odds = model.odds_of_decoded(tried, [lengths[row] for row in left.tolist()])
        merit = torch.stack([aim.merit(odds) for aim in aims]).amin(0)
        for at in (merit > best[left]).nonzero()[:, 0].tolist():
            versions[left[at]], best[left[at]] = tried[at], merit[at]
        if not len(left := left[merit < 3 * strength]):
            break
    return versions
