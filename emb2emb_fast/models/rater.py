"""From some measures of a rewrite to what a reader would say of it."""

import torch
from torch import Tensor, nn

from emb2emb_fast.models.config import VERDICTS

MEASURES = 30
_HIDDEN_SIZE = 32


class Rater(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(MEASURES))
        self.register_buffer("spread", torch.ones(MEASURES))
        self.direct = nn.Linear(MEASURES, len(VERDICTS))
        self.layers = nn.Sequential(
            nn.Linear(MEASURES, _HIDDEN_SIZE), nn.GELU(), nn.Dropout(0.3), nn.Linear(_HIDDEN_SIZE, len(VERDICTS))
        )

    def forward(self, measures: Tensor) -> Tensor:
        """The logits [B, 4] of the verdicts."""
        inputs = ((measures - self.mean) / self.spread).clamp(-4, 4)
        return self.direct(inputs) + self.layers(inputs)
