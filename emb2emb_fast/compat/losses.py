"""In place of `emb2emb.losses`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.compat._saving import SavesMore
from emb2emb_fast.ops.cosine_loss import cosine_loss


class CosineLoss(nn.CosineEmbeddingLoss):
    def forward(self, predicted: Tensor, true: Tensor) -> Tensor:  # type: ignore[override]
        return cosine_loss(predicted, true.expand_as(predicted), self.reduction)


class FlipLoss(SavesMore):
    """`baseloss`, mixed with a frozen classifier's loss toward label 0.

    The classifier's share rises to `lambda_clfloss` over the first `increase_until` calls in training.
    """

    def __init__(
        self,
        baseloss: Callable[[Tensor, Tensor], Tensor],
        classifier: nn.Module,
        lambda_clfloss: float = 0.5,
        increase_until: int = 10000,
    ) -> None:
        super().__init__()
        self.baseloss, self.classifier = baseloss, classifier.requires_grad_(False).eval()
        self.lambda_clfloss, self.increase_until = lambda_clfloss, increase_until
        self._calls = torch.zeros((), dtype=torch.int64, device="cpu")

    @property
    def i(self) -> int:
        return int(self._calls)

    @i.setter
    def i(self, calls: Any) -> None:
        self._calls.fill_(calls)

    def forward(self, predicted: Tensor, true: Tensor) -> Tensor:
        share = self.lambda_clfloss * (self.i / self.increase_until if self.i < self.increase_until else 1)
        self.i += self.training
        return (1 - share) * self.baseloss(predicted, true) + share * F.softplus(self.classifier(predicted)).mean()

    def _extras(self) -> dict[str, Tensor]:
        return {"i": self._calls}
