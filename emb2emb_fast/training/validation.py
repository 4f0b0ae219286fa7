"""What the held-out sentences decide and show: each plain method's multiplier, and the model's scores."""

import torch
from torch.nn import functional as F

from emb2emb_fast.evaluation.bleu import bleu
from emb2emb_fast.rewriting import moves
from emb2emb_fast.rewriting.model import MOVES, Model
from emb2emb_fast.text.batching import pad, unpad
from emb2emb_fast.training.corpus import Corpus

_MULTIPLIERS = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0, 2.25, 2.5, 2.75, 3.0, 3.5, 4.0, 5.0)
_WANTED_ACCURACY = 0.88


def reconstruction_bleu(model: Model, corpus: Corpus) -> float:
    """BLEU of decode(encode(x)) against x."""
    tokens, autoencoder, decode = corpus.padded(torch.arange(len(corpus))), model.autoencoder, model.tokenizer.decode
    outputs = unpad(*autoencoder.decode_tokens(autoencoder.encode_tokens(tokens)))
    return bleu([decode(row) for row in outputs], [[decode(row) for row in tokens.tolist()]], tokenize="none")[0]


@torch.no_grad()
def accuracies(model: Model, corpus: Corpus) -> dict[str, float]:
    """How often, in percent, the critic and the latent classifier name a sentence's style."""
    tokens = corpus.padded(torch.arange(len(corpus))).to(model.device)
    logits = model.classifier(model.autoencoder.encode_tokens(tokens))
    scores = {"critic": model.critic(tokens), "classifier": F.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits}
    return {
        f"{name}_accuracy": round(100 * (odds.argmax(1).cpu() == corpus.styles).float().mean().item(), 1)
        for name, odds in scores.items()
    }


@torch.no_grad()
def calibrate(model: Model, corpus: Corpus) -> dict[str, float]:
    """For each plain method, the least multiplier whose texts mostly convince the critic, or else the best."""
    autoencoder, count = model.autoencoder, len(model.config.styles)
    targets, rows = ((corpus.styles + 1) % count).sort()
    z = autoencoder.encode_tokens(corpus.padded(rows))
    groups = z.split(targets.bincount(minlength=count).tolist())
    chosen = {}
    for method in MOVES:
        step = torch.cat([moves.direction(model, group, method, style) for style, group in enumerate(groups)])
        best = -1.0
        for multiplier in _MULTIPLIERS:
            tokens = pad(unpad(*autoencoder.decode_tokens(z + multiplier * step))).to(model.device)
            accuracy = (model.critic(tokens).argmax(1).cpu() == targets).float().mean().item()
            if accuracy > best:
                best, chosen[method] = accuracy, multiplier
            if accuracy >= _WANTED_ACCURACY:
                break
    return chosen
