"""Settles what a classifier's outputs mean: logits, a softmax's classes, probabilities or values."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.networks import Ending, Reader

Output = Literal["logits", "softmax", "probability", "value"]

# The last steps that are left out of the network, for each value of `output=`.
UNDONE: dict[Output | None, tuple[Ending, ...]] = {
    None: ("sigmoid", "softmax"),
    "logits": ("sigmoid", "softmax"),
    "softmax": ("sigmoid", "softmax"),
    "probability": ("sigmoid",),
    "value": (),
}
NO_GRADIENT = "the classifier's output has no gradient: it must not be quantized, detach z or run under no_grad"
_PUSHES = (0.1, 1, 10, 1000)  # in lengths of the row


class Meaning(NamedTuple):
    kind: Literal["logits", "softmax", "value"]
    from_probabilities: bool = False

    def convert(self, outputs: Tensor) -> Tensor:
        """To logits, if they are probabilities."""
        if not self.from_probabilities:
            return outputs
        p = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        tiny = torch.finfo(p.dtype).tiny
        log_p = p.clamp(min=tiny).log()
        return log_p if self.kind == "softmax" else log_p - (1 - p).clamp(min=tiny).log()


def evident_meaning(output: Output | None, ending: Ending | None, gives_logits: bool) -> Meaning | None:
    """None if only the outputs themselves can tell. `gives_logits` says that they are plainly no probabilities."""
    if output == "value":
        return Meaning("value")
    if ending == "softmax":
        return Meaning("softmax")
    if ending == "sigmoid" and output == "softmax":
        raise InputError('the classifier ends in a sigmoid, so output="softmax" does not fit it')
    if ending == "sigmoid" or output == "logits":
        return Meaning("logits")
    if gives_logits and output != "probability":
        return Meaning("softmax" if output == "softmax" else "logits")
    return None


def observed_meaning(output: Output | None, reader: Reader, sample: Tensor) -> Meaning:
    """Judges by the outputs at some rows [n, d], and at points far up and down their gradients."""
    seen = _pushed_outputs(reader, sample).float()
    seen = seen[seen.isfinite().all(1)]
    varies = len(seen) > 0 and bool((seen != seen[0]).any())
    in_unit_range = bool(((seen >= 0) & (seen <= 1)).all())
    if output == "probability":
        if not in_unit_range:
            raise InputError('the outputs leave 0..1, so they are no probabilities; pass output="logits" or "value"')
        return Meaning("logits", from_probabilities=True)
    if varies and seen.shape[1] > 1:
        if in_unit_range and ((seen.sum(1) - 1).abs() < 0.02).all():
            return Meaning("softmax", from_probabilities=True)
        if (seen.logsumexp(1).abs() < 0.02).all():
            return Meaning("softmax")
    if output == "softmax":
        return Meaning("softmax")
    if varies and in_unit_range:
        raise InputError(
            'the outputs never leave 0..1: pass output="probability" if they are probabilities,'
            ' or else output="logits" or "value"'
        )
    if varies and -0.02 < seen.max() <= 0:
        raise InputError(
            'the outputs never exceed 0: if they are log-probabilities, return their exp and pass output="probability",'
            ' or else pass output="logits" or "value"'
        )
    return Meaning("logits")


def _pushed_outputs(reader: Reader, sample: Tensor) -> Tensor:
    x = sample.detach().requires_grad_()
    outputs = reader.read(x)
    gradient = torch.autograd.grad(outputs[:, 0].sum(), x, allow_unused=True)[0]
    if gradient is None:
        raise InputError(NO_GRADIENT)
    gradient = gradient.float()
    size = sample.norm(dim=1, keepdim=True).clamp(min=1)
    way = (gradient / gradient.norm(dim=1, keepdim=True)).nan_to_num(0).to(x.dtype) * size
    with torch.no_grad():
        return torch.cat([outputs, *(reader.read(x + sign * push * way) for push in _PUSHES for sign in (1, -1))])
