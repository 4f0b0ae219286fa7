"""A small convolutional classifier that reads a rewrite's text, where FGIM sees only its vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.text.tokenizer import MASK, PAD

_WIDTH = 4


class Critic(nn.Module):
    def __init__(self, vocabulary: int, styles: int, embedding_size: int = 32, filters: int = 128) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, embedding_size, padding_idx=PAD)
        self.embedding.weight.data.mul_(0.1)
        self.filters = nn.Linear(_WIDTH * embedding_size, filters)
        self.output = nn.Linear(filters, styles)

    def forward(self, tokens: Tensor) -> Tensor:
        """Log-odds [B, styles] of each style against the rest, for padded tokens [B, T]."""
        windows = F.pad(tokens, (_WIDTH - 1, 0), value=PAD).unfold(1, _WIDTH, 1)
        features = self.filters(self.embedding(windows).flatten(2)).relu()
        logits = self.output((features * (tokens != PAD)[..., None]).amax(1))
        own = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
        return logits - logits[:, None].masked_fill(own, -torch.inf).logsumexp(2)

    def saliency(self, tokens: Tensor) -> Tensor:
        """How far each style's log-odds fall when one token is hidden: [B, T, styles]."""
        rows, length = tokens.shape
        hide = torch.eye(length, dtype=torch.bool, device=tokens.device) & (tokens != PAD)[:, None]
        hidden = tokens[:, None].masked_fill(hide, MASK)
        return self(tokens)[:, None] - self(hidden.flatten(0, 1)).view(rows, length, -1)
