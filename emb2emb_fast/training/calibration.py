"""Giving a trained model its methods and its checker. The held-out text decides how far each method moves."""

import itertools
import math
from collections.abc import Callable
from functools import cache, partial
from statistics import mean

import torch

from emb2emb_fast.evaluation.bleu import bleu
from emb2emb_fast.evaluation.sari import sentence_sari
from emb2emb_fast.models.config import CheckerConfig, MethodConfig
from emb2emb_fast.models.pairs import Emb2EmbModel, PairModel
from emb2emb_fast.models.styles import FillingModel, StyleModel
from emb2emb_fast.rewriting.checkers.clauses import ClauseSettings
from emb2emb_fast.rewriting.checkers.cosine import CosineSettings
from emb2emb_fast.rewriting.checkers.sides import SidesSettings
from emb2emb_fast.rewriting.editors.blank_fill.settings import BlankFillSettings
from emb2emb_fast.rewriting.editors.climb import ClimbSettings
from emb2emb_fast.rewriting.editors.guided import Guided, GuidedSettings
from emb2emb_fast.rewriting.editors.moves import MOVES, Move, MoveSettings, move, moves_of
from emb2emb_fast.rewriting.parts import stored
from emb2emb_fast.rewriting.protocols import Candidate, Options
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.edits import apply_edits
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.embeddings import encode
from emb2emb_fast.training.examples import SOURCE
from emb2emb_fast.training.shares import stated_shares

_WANTED_ACCURACY = 0.88
_DOUBLINGS, _HALVINGS = 9, 3
_PAIR_MULTIPLIERS, _EDIT_COSTS = (1.0, 2.0, 3.0), (4.0, 2.0, 1.0)
_CALIBRATION_BEAM = 4
_STEERING_ROUNDS = 8
_SOURCES_LEFT_ALONE = 0.1  # at most, though they need an edit


@torch.no_grad()
def calibrate_styles(model: StyleModel, corpus: Corpus, wang: bool) -> None:
    """Give each move the least multiplier whose texts mostly convince the text classifier, or else the best.

    Where blanks cannot be filled, `auto` climbs by the move that gets there and keeps the most of its sources.
    """
    aspects, z = model.aspects, encode(model, corpus)
    # Each sentence is sent toward one style that it does not have, if possible of an aspect that it speaks of.
    is_stated = corpus.labels[:, aspects.aspect_of] >= 0
    lacks = stated_shares(aspects, corpus.labels) < 0.5
    styles = torch.multinomial(is_stated * lacks + 1e-6, 1)[:, 0]
    groups = [(Target(aspects.aspect_of[style], style), z[styles == style]) for style in styles.unique().tolist()]
    styles, order = styles.sort(stable=True)
    sources = [word_forms(text) for text in corpus.texts(order)]

    def settings(name: Move, multiplier: float) -> MoveSettings:
        return MoveSettings(name, multiplier, "decaying" if wang else "direction")

    @cache
    def outputs(name: Move, multiplier: float) -> list[list[str]]:
        moved = [move(model, own, settings(name, multiplier), [target]) for target, own in groups]
        return model.decode(torch.cat(moved))

    def accuracy(name: Move, multiplier: float) -> float:
        odds = model.odds_of_decoded(outputs(name, multiplier), [len(words) for words in sources])
        return (odds.gather(1, styles[:, None]) > 0).float().mean().item()

    def worth(name: Move) -> tuple[float, float]:
        texts = [" ".join(words).lower() for words in outputs(name, chosen[name].multiplier)]
        kept = bleu(texts, [[" ".join(words) for words in sources]], tokenize="none")[0]
        return min(accuracy(name, chosen[name].multiplier), _WANTED_ACCURACY), kept

    chosen = {name: settings(name, _least_multiplier(partial(accuracy, name))) for name in MOVES}
    if isinstance(model, FillingModel) and model.vocabulary.writable:
        auto = MethodConfig("blank-fill", stored(BlankFillSettings()))
    else:
        best = chosen["fgim" if wang else max(MOVES, key=worth)]
        climb = ClimbSettings(best.move, best.multiplier, best.fgim_schedule, _STEERING_ROUNDS)
        auto = MethodConfig("climb", stored(climb))
    model.config.methods = {"auto": auto}
    model.config.methods.update((name, MethodConfig("latent-move", stored(own))) for name, own in chosen.items())
    # It does not choose among candidates: one that slips past its rules reads no better than the first.
    model.config.checker = CheckerConfig("clauses", stored(ClauseSettings()))


def give_plain_methods(model: PairModel) -> None:
    """Each takes the step that was learned."""
    moves = {name: MethodConfig("latent-move", stored(MoveSettings(name))) for name in moves_of(model)}
    model.config.methods = {"auto": moves["offset"]}
    if isinstance(model, Emb2EmbModel):
        model.config.methods.update(moves.items())
    model.config.checker = CheckerConfig("cosine", stored(CosineSettings()))


@torch.no_grad()
def calibrate_sides(model: PairModel, pairs: Corpus) -> None:
    """Let the text classifier check, if there is one. The less it tells the sides apart, the surer it must be."""
    if model.text_classifier is None:
        return
    sources = pairs.select(pairs.labels[:, 0] == SOURCE)
    logits = model.text_classifier(sources.padded().to(model.device))[:, 1] if len(sources) else torch.zeros(1)
    least = max(round(float(logits.quantile(1 - _SOURCES_LEFT_ALONE)), 3), 0.0)
    model.config.checker = CheckerConfig("sides", stored(SidesSettings(least)))


@torch.no_grad()
def calibrate_guided_decoding(model: PairModel, sources: Corpus, targets: Corpus) -> None:
    """Make it `auto`, at the multiplier and the edit cost whose texts have the best SARI plus half their BLEU.

    SARI alone would reward deleting ever more.
    """
    given = [" ".join(word_forms(text)) for text in sources.texts()]
    wanted = [" ".join(word_forms(text)) for text in targets.texts()]
    passages = [Passage.unprotected(text) for text in given]

    def score(setting: tuple[float, float]) -> float:
        editor = Guided(model, stored(GuidedSettings(*setting, beam=_CALIBRATION_BEAM)))
        found = editor.propose(passages, (), Options())
        texts = [apply_edits(text, next(own, Candidate(())).edits) for text, own in zip(given, found, strict=True)]
        outputs = [" ".join(word_forms(text)) for text in texts]
        sari = mean(map(sentence_sari, given, outputs, zip(wanted)))
        return sari + bleu(outputs, [wanted], tokenize="none")[0] / 2

    best = max(itertools.product(_PAIR_MULTIPLIERS, _EDIT_COSTS), key=score)
    model.config.methods["auto"] = MethodConfig("guided", stored(GuidedSettings(*best)))


def _least_multiplier(accuracy: Callable[[float], float]) -> float:
    best = -1.0, 1.0
    for high in (2.0**power for power in range(-1, _DOUBLINGS)):
        if (found := accuracy(high)) >= _WANTED_ACCURACY:
            low = high / 2
            for _ in range(_HALVINGS):
                middle = math.sqrt(low * high)
                low, high = (low, middle) if accuracy(middle) >= _WANTED_ACCURACY else (middle, high)
            return round(high, 3)
        if found > best[0]:
            best = found, high
        elif high > 4:  # the texts are only getting worse
            break
    return best[1]
