"""A small convolutional classifier that reads a rewrite's text, where FGIM sees only its vector."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.text.tokenizer import MASK, PAD

_WIDTH = 4
_TOKENS_AT_ONCE = 4096  # their features then stay in the processor's cache
_TOKENS_AT_ONCE_ON_GPU = 1 << 19


class TextClassifier(nn.Module):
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

    def worst_window(self, tokens: Tensor) -> Tensor:
        """Each style's least log-odds [B, styles] in any one window of tokens, read alone."""
        return torch.cat([self._odds(part).amin(1) for part in self._features(tokens)])

    def saliency(self, tokens: Tensor) -> Tensor:
        """How far each style's log-odds fall when one token is hidden: [B, T, styles]."""
        rows, length = tokens.shape
        hide = torch.eye(length, dtype=torch.bool, device=tokens.device) & (tokens != PAD)[:, None]
        hidden = tokens[:, None].masked_fill(hide, MASK)
        return self(tokens)[:, None] - self(hidden.flatten(0, 1)).view(rows, length, -1)

    def _features(self, tokens: Tensor) -> Iterator[Tensor]:
        """The convolution [rows, at most T, filters], some rows at a time.

        Padding repeats a row's first window, which changes no maximum or minimum.
        """
        return self._features_by_table(tokens) if tokens.is_cpu else self._features_by_product(tokens)

    def _features_by_product(self, tokens: Tensor) -> Iterator[Tensor]:
        """In shapes that depend on no value."""
        for part in tokens.split(max(_TOKENS_AT_ONCE_ON_GPU // tokens.shape[1], 1)):
            yield F.linear(self.embedding(_windows(part)).flatten(2), self.filters.weight)

    def _features_by_table(self, tokens: Tensor) -> Iterator[Tensor]:
        """As a sum of table rows: one for each token in use, at each place in the window."""
        used = tokens.flatten().bincount(minlength=1) > 0
        used[PAD] = True
        weight = self.filters.weight.unflatten(1, (_WIDTH, -1)).transpose(0, 1).flatten(0, 1)
        table = F.linear(self.embedding(used.nonzero()[:, 0]), weight).view(-1, self.filters.out_features)
        first_rows = ((used.cumsum(0) - 1) * _WIDTH).int()  # 0 for padding alone, as its token is
        rows = _windows(first_rows.take(tokens)).add_(torch.arange(_WIDTH, device=tokens.device, dtype=torch.int32))

        # Each part is cut to its own longest row.
        size = max(_TOKENS_AT_ONCE // tokens.shape[1], 1)
        lengths = ((tokens != PAD) * torch.arange(1, tokens.shape[1] + 1, device=tokens.device)).amax(1).tolist()
        for start in range(0, max(len(tokens), 1), size):
            part = rows[start : start + size, : max([1, *lengths[start : start + size]])]
            yield F.embedding_bag(part.flatten(0, 1), table, mode="sum").unflatten(0, part.shape[:2])

    def _odds(self, features: Tensor) -> Tensor:
        logits = self.output(self.dropout((features + self.filters.bias).relu_()))
        return torch.cat([_against_the_rest(part) for part in logits.split(self.sizes, -1)], -1)


def _windows(tokens: Tensor) -> Tensor:
    """[B, T, width]: the window that ends at each token."""
    windows = F.pad(tokens, (_WIDTH - 1, 0), value=PAD).unfold(1, _WIDTH, 1)
    return windows.where((tokens != PAD)[..., None], windows[:, :1])


def _against_the_rest(logits: Tensor) -> Tensor:
    if logits.shape[-1] == 2:
        return logits - logits.flip(-1)
    own = torch.eye(logits.shape[-1], dtype=torch.bool, device=logits.device)
    return logits - logits[..., None, :].masked_fill(own, -torch.inf).logsumexp(-1)
