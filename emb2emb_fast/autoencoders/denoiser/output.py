"""The decoder's last product, over a shortlist of tokens and those of each row's own source."""

from collections.abc import Sequence

import torch
from torch import Tensor

from emb2emb_fast.autoencoders.denoiser.families import Dense
from emb2emb_fast.autoencoders.denoiser.ragged import Ragged, packed_tokens
from emb2emb_fast.autoencoders.denoiser.transformer import Function

ABSENT = -100  # the column of a token that a row cannot write; cross-entropy ignores it


class Output:
    """`product` holds the rows `shortlist` of the `whole` layer."""

    def __init__(self, whole: Dense, shortlist: Sequence[int], product: Function) -> None:
        self.whole = whole
        self.shortlist = list(shortlist)
        self.product = product
        self.columns = {token: column for column, token in enumerate(shortlist)}


class Choices:
    """What each row of a batch may write. A row's columns are the shortlist, and then its source's other tokens."""

    def __init__(self, output: Output, sources: Sequence[Sequence[int]]) -> None:
        self._output = output
        self._own = [[token for token in dict.fromkeys(row) if token not in output.columns] for row in sources]
        weight, bias = output.whole
        tokens, layout = packed_tokens(self._own, weight.device)
        self._weights = layout.pad(weight[tokens])  # [B, own, d]
        self._biases = torch.where(layout.mask, 0.0 if bias is None else layout.pad(bias[tokens]), -torch.inf)

    def logits(self, states: Tensor, layout: Ragged) -> Tensor:
        """Packed states [N, d] to [N, columns]."""
        own = torch.baddbmm(self._biases[:, None], layout.pad(states), self._weights.mT)
        return torch.cat([self._output.product(states), layout.pack(own)], 1)

    def token(self, row: int, column: int) -> int:
        shortlist = self._output.shortlist
        return shortlist[column] if column < len(shortlist) else self._own[row][column - len(shortlist)]

    def column(self, row: int, token: int) -> int:
        if token in self._own[row]:
            return len(self._output.shortlist) + self._own[row].index(token)
        return self._output.columns.get(token, ABSENT)
