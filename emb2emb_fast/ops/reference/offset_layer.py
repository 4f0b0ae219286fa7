from torch import Tensor
from torch.nn import functional as F


def offset_layer(y: Tensor, weight_in: Tensor, bias_in: Tensor, weight_out: Tensor, bias_out: Tensor) -> Tensor:
    """One OffsetNet layer: y + V SELU(W y + b) + c."""
    return y + F.linear(F.selu(F.linear(y, weight_in, bias_in)), weight_out, bias_out)
