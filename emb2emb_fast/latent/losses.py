"""Losses on latent vectors."""

from torch import Tensor, nn

from emb2emb_fast.ops.cosine_loss import cosine_loss


class CosineLoss(nn.Module):
    """`cosine_loss` as a module, with the same `reduction`."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return cosine_loss(a, b, self.reduction)
