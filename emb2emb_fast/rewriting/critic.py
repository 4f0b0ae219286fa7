"""A small convolutional classifier that reads a rewrite's text, where FGIM sees only its vector."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.text.tokenizer import MASK, PAD

_WIDTH = 4
_TOKENS_AT_ONCE = 4096  # their features then stay in the cache


class Critic(nn.Module):
    def __init__(self, vocabulary: int, sizes: Sequence[int], embedding_size: int, filters: int) -> None:
        """`sizes` counts each aspect's styles."""
        super().__init__()
        self.sizes = list(sizes)
        self.embedding = nn.Embedding(vocabulary, embedding_size, padding_idx=PAD)
        self.embedding.weight.data.mul_(0.1)
        self.filters = nn.Linear(_WIDTH * embedding_size, filters)
        self.dropout = nn.Dropout(0.3)
        self.output = nn.Linear(filters, sum(sizes))

    def forward(self, tokens: Tensor) -> Tensor:
        """Log-odds [B, styles] of each style against its aspect's others, for padded tokens [B, T]."""
        peaks = [part.max(1).values if self.training else part.amax(1) for part in self._features(tokens)]
        return self._odds(torch.cat(peaks))

    def stretches(self, tokens: Tensor) -> Tensor:
        """The log-odds [B, T, styles] of each window of tokens, read alone."""
        return torch.cat([self._odds(part) for part in self._features(tokens)])

    def saliency(self, tokens: Tensor) -> Tensor:
        """How far each style's log-odds fall when one token is hidden: [B, T, styles]."""
        rows, length = tokens.shape
        hide = torch.eye(length, dtype=torch.bool, device=tokens.device) & (tokens != PAD)[:, None]
        hidden = tokens[:, None].masked_fill(hide, MASK)
        return self(tokens)[:, None] - self(hidden.flatten(0, 1)).view(rows, length, -1)

    def _features(self, tokens: Tensor) -> Iterator[Tensor]:
        """The convolution [rows, T, filters], some rows at a time.

        It is a sum of table rows: one for each token in use, at each place in the window.
        """
        used = torch.zeros(self.embedding.num_embeddings, dtype=torch.bool, device=tokens.device)
        used[tokens], used[PAD] = True, True
        weight = self.filters.weight.unflatten(1, (_WIDTH, -1)).transpose(0, 1).flatten(0, 1)
        table = F.linear(self.embedding(used.nonzero()[:, 0]), weight).view(-1, self.filters.out_features)
        first_rows, places = (used.cumsum(0) - 1) * _WIDTH, torch.arange(_WIDTH, device=tokens.device)
        for part in tokens.split(max(_TOKENS_AT_ONCE // tokens.shape[1], 1)):
            windows = first_rows[F.pad(part, (_WIDTH - 1, 0), value=PAD)].unfold(1, _WIDTH, 1) + places
            # Padding repeats the first window, which changes no maximum or minimum.
            windows = windows.where((part != PAD)[..., None], windows[:, :1])
            yield F.embedding_bag(windows.flatten(0, 1), table, mode="sum").unflatten(0, part.shape)

    def _odds(self, features: Tensor) -> Tensor:
        logits = self.output(self.dropout((features + self.filters.bias).relu()))
        return torch.cat([_against_the_rest(part) for part in logits.split(self.sizes, -1)], -1)


def _against_the_rest(logits: Tensor) -> Tensor:
    if logits.shape[-1] == 2:
        return logits - logits.flip(-1)
    own = torch.eye(logits.shape[-1], dtype=torch.bool, device=logits.device)
    return logits - logits[..., None, :].masked_fill(own, -torch.inf).logsumexp(-1)
