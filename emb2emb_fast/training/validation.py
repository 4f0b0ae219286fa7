"""What the held-out text shows and decides: the model's scores, and how far each method moves."""

import itertools
import math
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from statistics import mean

import torch
from tqdm import tqdm

from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder
from emb2emb_fast.evaluation.bleu import bleu
from emb2emb_fast.evaluation.sari import sentence_sari
from emb2emb_fast.rewriting import moves
from emb2emb_fast.rewriting.aspects import Aim
from emb2emb_fast.rewriting.guided import guided_decode
from emb2emb_fast.rewriting.model import Model
from emb2emb_fast.rewriting.pair_model import PairModel
from emb2emb_fast.rewriting.style_model import MOVES, StyleModel
from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.embeddings import encode
from emb2emb_fast.training.loop import Run

_USABLE_BLEU = 30
_WANTED_ACCURACY = 0.88
_DOUBLINGS, _HALVINGS = 9, 3
_PAIR_MULTIPLIERS, _EDIT_COSTS = (1.0, 2.0, 3.0), (4.0, 2.0, 1.0)


def report_reconstruction(run: Run, model: Model, held_out: Corpus) -> float:
    """Record and show the BLEU of decode(encode(x)) against x. Returns the seconds that a sentence takes."""
    run.reseed("reconstruction")
    fused = isinstance(model.autoencoder, LSTMAutoencoder)
    sources, outputs, start = [], [], run.clock()
    for chunk in run.while_time("reconstruction", held_out.sample(2000 if fused else 400).chunks(200 if fused else 32)):
        forms = [word_forms(text) for text in chunk.texts()]
        sources += [" ".join(words) for words in forms]
        restored = map(model.restore_words, forms, model.decode(encode(model, chunk)))
        outputs += [" ".join(words).lower() for words in restored]
    score = bleu(outputs, [sources], tokenize="none")[0]
    model.config.training["reconstruction_bleu"] = round(score, 1)
    if run.progress:
        tqdm.write(f"reconstruction BLEU on held-out sentences: {score:.1f}", sys.stderr)
    if score < _USABLE_BLEU and run.ranks.leads:
        advice = "train for longer, on more text, or reuse a trained autoencoder"
        warnings.warn(
            f"the autoencoder restores sentences at BLEU {score:.0f}, too low for good edits: {advice}", stacklevel=2
        )
    return (run.clock() - start) / len(sources)


def affordable(run: Run, model: Model, seconds_each: float, passes: int) -> int:
    """How many sentences the last stage can decode `passes` times."""
    most = 1000 if isinstance(model.autoencoder, LSTMAutoencoder) else 200
    return run.ranks.agree(int(min(max(run.allowance("calibration") / (passes * seconds_each + 1e-9), 8), most)))


@torch.no_grad()
def accuracies(model: StyleModel, corpus: Corpus) -> dict[str, float]:
    """How often, in percent, the critic and the latent classifier name a stated style."""
    truth = model.aspects.stated_shares(corpus.labels) > 0.5
    scores = {
        "critic": model.critic(corpus.padded().to(model.device)),
        "classifier": model.aspects.classifier_shares(model.classifier(encode(model, corpus))),
    }
    found = {}
    for name, score in scores.items():
        right = sum(int(truth[:, at].gather(1, score[:, at].argmax(1, True).cpu()).sum()) for at in model.aspects.spans)
        found[f"{name}_accuracy"] = round(100 * right / max(int(truth.sum()), 1), 1)
    return found


@torch.no_grad()
def calibrate_styles(model: StyleModel, corpus: Corpus) -> None:
    """Give each method the least multiplier whose texts mostly convince the critic, or else the best.

    Of the methods that get there, the best move is the one that keeps the most of its sources.
    """
    aspects, z = model.aspects, encode(model, corpus)
    # Each sentence is sent toward one style that it does not have, if possible of an aspect that it speaks of.
    stated, shares = corpus.labels[:, aspects.aspect_of] >= 0, aspects.stated_shares(corpus.labels)
    targets = torch.multinomial(stated * (shares < 0.5) + 1e-6, 1)[:, 0]
    groups = [(Aim(aspects.aspect_of[style], style), z[targets == style]) for style in targets.unique().tolist()]

    sources = [word_forms(text) for text in corpus.texts(targets.argsort(stable=True))]

    @cache
    def outputs(method: str, multiplier: float) -> list[list[str]]:
        return model.decode(torch.cat([moves.move(model, own, method, [aim], multiplier) for aim, own in groups]))

    def accuracy(method: str, multiplier: float) -> float:
        odds = model.odds_of_decoded(outputs(method, multiplier), [len(words) for words in sources])
        return (odds.gather(1, targets.sort().values[:, None]) > 0).float().mean().item()

    def worth(method: str) -> tuple[float, float]:
        texts, given = (
            [" ".join(words).lower() for words in own] for own in (outputs(method, chosen[method]), sources)
        )
        return min(accuracy(method, chosen[method]), _WANTED_ACCURACY), bleu(texts, [given], tokenize="none")[0]

    chosen = {method: _least_multiplier(partial(accuracy, method)) for method in MOVES}
    model.config.best_move = "fgim" if model.config.wang else max(MOVES, key=worth)
    model.config.multipliers = chosen | {"auto": chosen[model.config.best_move]}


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


@torch.no_grad()
def calibrate_guided_decoding(model: PairModel, sources: Corpus, targets: Corpus) -> None:
    """Set the multiplier and the edit cost whose texts have the best SARI plus half their BLEU.

    SARI alone would reward deleting ever more.
    """
    forms, z = [word_forms(text) for text in sources.texts()], encode(model, sources)
    given, wanted = [" ".join(words) for words in forms], [" ".join(word_forms(text)) for text in targets.texts()]

    def score(setting: tuple[float, float]) -> float:
        found = guided_decode(model, forms, z, model.move(z, "auto", setting[0]), setting[1], 4)
        outputs = [" ".join(words) for words in found]
        sari = mean(map(sentence_sari, given, outputs, zip(wanted)))
        return sari + bleu(outputs, [wanted], tokenize="none")[0] / 2

    best = max(itertools.product(_PAIR_MULTIPLIERS, _EDIT_COSTS), key=score)
    model.config.multipliers["auto"], model.config.edit_cost = best
