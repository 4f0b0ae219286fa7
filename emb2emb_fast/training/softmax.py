"""Cross-entropy over a sample of the vocabulary, which spares most of the output layer's work."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_SAMPLES = 768


def sampled_logits(features: Tensor, targets: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Return logits over the batch's own tokens and a sample of the rest, and the targets' columns.

    The sampled logits are raised by their sampling rate, so that the softmax's denominator is an
    unbiased estimate of the full one.
    """
    present, columns = targets.unique(return_inverse=True)
    absent = torch.ones_like(bias, dtype=torch.bool).index_fill(0, present, False).nonzero()[:, 0]
    sample = absent[torch.randperm(len(absent))[:_SAMPLES]]
    correction = math.log(max(len(absent) / _SAMPLES, 1))
    biases = torch.cat([bias[present], bias[sample] + correction])
    return F.linear(features, F.embedding(torch.cat([present, sample]), weight), biases), columns


def start_at_unigrams(bias: Tensor, counts: Tensor) -> None:
    """Set an output bias to the tokens' log frequencies, which training would take long to find."""
    smoothed = counts + 0.5
    bias.data.copy_((smoothed / smoothed.sum()).log())
