"""Workloads that need no corpus and no network, so that every machine runs the same ones."""

import random
from functools import cache

import torch
from heads import HEADS
from torch.nn import functional as F

import emb2emb_fast as ef

# Model-written parts of reviews: for food and for service, the things, the bad words and the good ones.
_PARTS = (
    (
        ("the food", "the pizza", "my salad", "the soup", "our steak", "the coffee", "the sushi", "every dish"),
        ("cold", "bland", "awful", "greasy", "stale", "overcooked", "terrible", "not good"),
        ("fresh", "delicious", "great", "tasty", "perfect", "amazing", "excellent", "wonderful"),
    ),
    (
        ("the service", "our waiter", "the staff", "the manager", "the bartender", "the owner", "the hostess"),
        ("rude", "slow", "horrible", "unfriendly", "careless", "unprofessional", "not helpful"),
        ("friendly", "fast", "helpful", "attentive", "kind", "outstanding", "professional"),
    ),
)
_OPENINGS = ("", "", "", "today ", "honestly , ", "last night ", "we came for lunch and ", "as usual , ", "this time ")
_DEGREES = ("", "", "very ", "really ", "so ", "pretty ", "just ")
_ENDINGS = (" .", " .", " !", " again .", " as well .", " on sunday .", " for the price .", " when we got there .")


def reviews(count, seed, aspects=1):
    """Sentences, and labels [count, aspects] that are 1 for praise. With two aspects, each covers food and service."""
    chance, texts, labels = random.Random(seed), [], []
    for _ in range(count):
        topics = _PARTS if aspects == 2 else [chance.choice(_PARTS)]
        labels.append([chance.randrange(2) for _ in topics])
        clauses = [
            f"{chance.choice(things)} was {chance.choice(_DEGREES)}{chance.choice(words[label])}"
            for (things, *words), label in zip(topics, labels[-1], strict=True)
        ]
        chance.shuffle(clauses)
        texts.append(chance.choice(_OPENINGS) + " and ".join(clauses) + chance.choice(_ENDINGS))
    return texts, torch.tensor(labels).float()


def trained(name, units, z, labels, steps=300):
    """One of tests/heads.py's heads, fitted to vectors [N, d] and labels [N, A]."""
    torch.manual_seed(0)
    head = HEADS[name](z.shape[1], units, labels.shape[1])
    optimizer = torch.optim.AdamW(head.parameters(), 2e-3)
    for _ in range(steps):
        rows = torch.randint(len(z), (64,))
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(head(z[rows]), labels[rows]).backward()
        optimizer.step()
    return head.eval()


@cache
def _bundled_vectors():
    texts, labels = reviews(4000, seed=0)
    return ef.Rewriter.load(device=torch.get_default_device()).autoencoder.encode(texts), labels


@cache
def head_and_vectors(name, dim, units):
    """A trained head, 2,000 unseen vectors of length 1, and the opposite of their labels.

    The vectors are the bundled model's, turned into `dim` dimensions, with as much noise as signal.
    """
    z, labels = _bundled_vectors()
    torch.manual_seed(0)
    z = F.normalize((z - z.mean(0)) @ torch.randn(z.shape[1], dim))
    z = F.normalize(z + F.normalize(torch.randn_like(z)))
    return trained(name, units, z[2000:], labels[2000:]), z[:2000], 1 - labels[:2000, 0]
