"""What FGIM's rows must reach: a score for each aspect, inside a window."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor


def residuals(logits: Tensor, target: Tensor) -> Tensor:
    """sigmoid(logits) - target, in the target's dtype."""
    logits = logits.detach().to(target.dtype)
    if target.dtype == torch.float64:
        return logits.sigmoid() - target
    return (1 - target) * logits.sigmoid() - target * (-logits).sigmoid()  # without cancellation near one


class Measure(NamedTuple):
    scores: Tensor  # [B, A], with their gradient
    residuals: Tensor  # [B, A]: the loss's gradient at the scores; 0 for a free aspect
    gap: Tensor  # [B]
    met: Tensor  # [B]


class Goal(NamedTuple):
    """Under "logits" and "value", `target` is [B, A], with NaN for a free aspect.

    Under "class" and "other" the outputs are a softmax's logits, and `target` is [B, 1]: the class to reach, or the one
    to leave. Their one score is the log-odds of that class, or of the leading other one.
    """

    kind: Literal["logits", "value", "class", "other"]
    target: Tensor  # in the widest dtype that the device has
    tolerance: float

    def take(self, rows: Tensor) -> "Goal":
        return Goal(self.kind, self.target.index_select(0, rows), self.tolerance)

    def window(self) -> tuple[Tensor, Tensor]:
        """[B, A] each: the scores must lie strictly between them."""
        target = self.target if self.kind in ("logits", "value") else torch.ones_like(self.target)
        low, high = target - self.tolerance, target + self.tolerance
        if self.kind != "value":
            low, high = low.clamp(0, 1).logit(), high.clamp(0, 1).logit()
        free = target.isnan()
        return low.masked_fill(free, -math.inf), high.masked_fill(free, math.inf)

    def measure(self, outputs: Tensor) -> Measure:
        if self.kind in ("class", "other"):
            return self._measure_classes(outputs)
        found = residuals(outputs, self.target) if self.kind == "logits" else outputs.detach() - self.target
        found.masked_fill_(self.target.isnan(), 0)
        gap = torch.linalg.vector_norm(found, math.inf, dim=1)
        return Measure(outputs, found, gap, gap < self.tolerance)

    def _measure_classes(self, logits: Tensor) -> Measure:
        logits = logits.to(self.target.dtype)
        aimed = self.target.long().clamp(0, logits.shape[1] - 1)  # on a GPU, nothing has checked it
        if self.kind == "other":
            aimed = logits.scatter(1, aimed, -math.inf).argmax(1, keepdim=True)
        own, others = logits.gather(1, aimed), logits.scatter(1, aimed, -math.inf)
        scores = log_odds = own - others.logsumexp(1, keepdim=True)
        if self.tolerance > 0.5:  # so low a probability does not yet make it the leading class
            low = math.log((1 - self.tolerance) / self.tolerance) if self.tolerance < 1 else -math.inf
            scores = scores.minimum(own - others.amax(1, keepdim=True) + low)
        missing = (-scores.detach()).sigmoid()
        return Measure(scores, -missing, (-log_odds.detach()[:, 0]).sigmoid(), missing[:, 0] < self.tolerance)
