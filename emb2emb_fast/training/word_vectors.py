"""Token vectors from counts of which tokens occur together, which use no label.

An autoencoder that learns its own pushes like words apart, so as to tell them apart. With these, "great" stays beside
"good", and the way from "terrible" to "great" is much the same as from "rude" to "friendly". A move of z can follow it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.text.tokenizer import PAD
from emb2emb_fast.training.corpus import Corpus

_WINDOW = 15  # tokens
_MOST_PASSAGES, _CHUNK = 500_000, 20_000
_PRIOR_COUNT = 2  # shrinks the evidence of rare pairs
_OVERSAMPLING = 20


def fix_embeddings(embedding: nn.Embedding, corpus: Corpus) -> None:
    """Put the corpus's vectors in the place of the random ones, at their length, and keep training off them."""
    weight = embedding.weight.requires_grad_(False)
    weight.copy_(word_vectors(corpus, *weight.shape).to(weight) * weight.norm(dim=1).mean())


def word_vectors(corpus: Corpus, vocabulary: int, size: int) -> Tensor:
    """[vocabulary, size], each of length 1: the truncated SVD of mutual information (Levy and Goldberg 2014).

    A token is described by those just before it, those just after it, and all that come near it.
    """
    adjacent, near = _counts(corpus.sample(_MOST_PASSAGES), vocabulary)
    weights = (near.sum(1) + 1) ** 0.25
    weights /= weights.mean()
    contexts = torch.cat([_information(counts) * weights for counts in (adjacent, adjacent.T, near)], 1)
    rank = min(size + _OVERSAMPLING, vocabulary)
    left, strengths, _ = torch.svd_lowrank(F.normalize(contexts) * weights[:, None], rank, niter=3)
    vectors = (left * strengths.sqrt())[:, :size] / weights[:, None]
    vectors = vectors - weights @ vectors / weights.sum()
    return F.pad(F.normalize(vectors), (0, size - vectors.shape[1]))


def _counts(corpus: Corpus, vocabulary: int) -> tuple[Tensor, Tensor]:
    """[V, V]: how often a token comes right after another, and how often two are near, in either order."""
    adjacent, near = torch.zeros(2, vocabulary * vocabulary)
    for chunk in corpus.chunks(_CHUNK):
        tokens = chunk.padded()
        for gap in range(1, _WINDOW + 1):
            pairs = (tokens[:, :-gap] * vocabulary + tokens[:, gap:])[tokens[:, gap:] != PAD]
            for counts in (near, adjacent) if gap == 1 else (near,):
                counts.index_add_(0, pairs, torch.ones(len(pairs)))
    near = near.view(vocabulary, -1)
    return adjacent.view(vocabulary, -1), near + near.T


def _information(counts: Tensor) -> Tensor:
    expected = counts.sum(1, keepdim=True) * counts.sum(0) / counts.sum().clamp(min=1)
    return ((counts + _PRIOR_COUNT) / (expected + _PRIOR_COUNT)).log()
