"""What the held-out text shows: the model's scores."""

import sys
import warnings

import torch
from tqdm import tqdm

from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder
from emb2emb_fast.evaluation.bleu import bleu
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.styles import StyleModel
from emb2emb_fast.text.words import word_forms
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.embeddings import encode
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.shares import stated_shares

_USABLE_BLEU = 30


def report_reconstruction(run: Run, model: Model, held_out: Corpus) -> float:
    """Record and show the BLEU of decode(encode(x)) against x. Returns the seconds that a sentence takes."""
    run.reseed("reconstruction")
    fused = isinstance(model.autoencoder, LSTMAutoencoder)
    sources, outputs, start = [], [], run.clock()
    for chunk in run.while_time("reconstruction", held_out.sample(2000 if fused else 400).chunks(200 if fused else 32)):
        forms = [word_forms(text) for text in chunk.texts()]
        sources += [" ".join(words) for words in forms]
        restored = map(model.vocabulary.restore_words, forms, model.decode(encode(model, chunk)))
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
    truth = stated_shares(model.aspects, corpus.labels) > 0.5
    scores = {
        "critic": model.text_classifier(corpus.padded().to(model.device)),
        "classifier": model.aspects.classifier_shares(model.classifier(encode(model, corpus))),
    }
    found = {}
    for name, score in scores.items():
        right = sum(int(truth[:, at].gather(1, score[:, at].argmax(1, True).cpu()).sum()) for at in model.aspects.spans)
        found[f"{name}_accuracy"] = round(100 * right / max(int(truth.sum()), 1), 1)
    return found
