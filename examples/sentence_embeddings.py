"""FGIM on sentence-transformers embeddings. They have no decoder, so each moved vector retrieves a sentence.

It needs `pip install sentence-transformers`.
"""

import torch
from sentence_transformers import SentenceTransformer
from torch import nn

import emb2emb_fast as ef

torch.manual_seed(0)
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
opinions = ["awful", "terrible", "disappointing"], ["wonderful", "excellent", "delightful"]


def reviews(things: list[str]) -> list[str]:
    """The negative ones, and then as many positive ones."""
    return [f"The {thing} was {word}." for words in opinions for thing in things for word in words]


x = encoder.encode(reviews(["soup", "film", "flight", "novel", "teacher", "beach", "phone"]), convert_to_tensor=True)
x, labels = x.clone(), (torch.arange(len(x)) >= len(x) / 2).float()
classifier = nn.Sequential(nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, 1))
optimizer = torch.optim.Adam(classifier.parameters(), lr=1e-2, weight_decay=1e-3)
for _ in range(200):
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(classifier(x)[:, 0], labels).backward()
    optimizer.step()

# The paper's step sizes would throw vectors of length 1 far away. NumPy goes in and comes out.
fgim = ef.FGIM(classifier, threshold=0.95, weights="auto")
queries = ["The hotel was awful.", "The concert was terrible.", "The museum was disappointing."]
library = reviews(["hotel", "concert", "museum", "train", "garden"])
moved = fgim(encoder.encode(queries), target=1)
for query, nearest in zip(queries, (moved @ encoder.encode(library).T).argmax(1), strict=True):
    print(query, "->", library[nearest])
