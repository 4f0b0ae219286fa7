"""FGIM inside a training loop: it finds each vector's goal, and an OffsetNet learns to get there in one step."""

import torch

import emb2emb_fast as ef

torch.manual_seed(0)
rewriter = ef.Rewriter.load()
things = ["the food", "our waiter", "the pizza", "this place", "the coffee", "the service", "my salad", "the room"]
faults = ["awful", "terrible", "horrible", "disappointing", "bad", "mediocre"]
texts = [f"{thing} {verb} {fault} ." for thing in things for verb in ("is", "was") for fault in faults]
vectors = rewriter.autoencoder.encode(texts)[torch.randperm(len(texts))]
train, held_out = vectors[16:], vectors[:16]

fgim = ef.FGIM(rewriter.classifier, threshold=0.999, weights="auto")
mapping = ef.OffsetNet(vectors.shape[1])
optimizer = torch.optim.Adam(mapping.parameters(), lr=1e-3)


def share_positive() -> float:
    return (rewriter.classifier(mapping(held_out)) > 0).float().mean().item()


before = share_positive()
for _ in range(150):
    z = train[torch.randint(len(train), (32,))]
    loss = ef.cosine_loss(mapping(z), fgim(z, target=1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"held-out vectors that the classifier finds positive: {before:.0%} before, {share_positive():.0%} after")
