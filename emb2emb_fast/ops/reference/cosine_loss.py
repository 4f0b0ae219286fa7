from torch import Tensor
from torch.nn import functional as F


def cosine_loss(a: Tensor, b: Tensor) -> Tensor:
    """1 - cos for each row."""
    return 1 - F.cosine_similarity(a, b, dim=-1)
