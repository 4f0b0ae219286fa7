"""In place of `emb2emb.fgim`. Callbacks get x as [weights, batch, size]."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.compat._switches import as_published, searching, switched
from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.fgim import FGIM
from emb2emb_fast.latent.networks import Reader
from emb2emb_fast.ops.checks import check_floating, check_shape
from emb2emb_fast.ops.reference.fgim_goal import residuals

_Callback = Callable[[Tensor], Tensor]
_TOLERANCE = 0.001


def _logits(x: Tensor, classifier: Any) -> Tensor:
    if classifier is None:
        raise InputError("binary_classifier is missing")
    network = classifier if as_published.get() else Reader(classifier, "classifier", x.dtype).read
    return network(x.flatten(0, -2)).reshape(x.shape[:-1])


def not_matched(x: Tensor) -> Tensor:
    """A criterion that is never met, so that every step is taken."""
    return torch.zeros(x.shape[:2], device=x.device)


def binary_classification_criterion(
    x: Tensor, t: float = _TOLERANCE, binary_classifier: Any = None, target: float = 1
) -> Tensor:
    """True where the classifier's probability is within `t` of `target`."""
    logits = _logits(x, binary_classifier).float()
    if as_published.get():
        return (logits.sigmoid() - target).abs() <= t
    return residuals(logits, torch.full_like(logits, target)).abs() <= t


@dataclass(frozen=True)
class _BinaryLoss:
    target: float
    classifier: Any

    def __call__(self, x: Tensor, source: Tensor | None = None) -> Tensor:
        """`source` is unused. With it, this also serves as `Emb2Emb`'s `fgim_loss_f`."""
        logits = _logits(x, self.classifier).float()
        if as_published.get():
            return F.binary_cross_entropy_with_logits(logits.sigmoid(), torch.full_like(logits, self.target == 1))
        return (self.target * F.softplus(-logits) + (1 - self.target) * F.softplus(logits)).sum()


def make_binary_classification_loss(target: float, binary_classifier: Any) -> Callable[..., Tensor]:
    """The classifier's BCE toward `target`, summed over the rows."""
    return _BinaryLoss(target, binary_classifier)


def fast_gradient_iterative_modification(
    inputs: Tensor,
    loss_function: _Callback,
    criterion_function: _Callback,
    weights: Sequence[float] = (1.0, 2.0, 3.0, 4.0, 5.0, 6.0),
    decay_factor: float = 1.0,
    max_steps: int = 30,
    *,
    return_success: bool = False,
) -> Any:
    """Move each row of `inputs` [B, D] until it meets the criterion, by the first of `weights` that gets it there.

    This module's own loss and criterion, bare or in `functools.partial`, run on the fused kernel.
    Rows that never meet the criterion raise a warning, unless `return_success` asks for their flags.
    """
    check_floating("inputs", inputs)
    check_shape("inputs", inputs, "rows", "size")
    if not len(weights) or max_steps < 0:
        raise InputError(f"FGIM needs a weight and 0 or more steps, got {len(weights)} and {max_steps}")
    first_steps = [float(weight) * decay_factor for weight in weights]
    fusable = not as_published.get() and max_steps and min(first_steps) > 0
    if fusable and (known := _recognise(loss_function, criterion_function)):
        search = FGIM(known[0].classifier, 0.9, first_steps, max_steps, decay_factor, tolerance=known[1])
        moved, success, *_ = search.search(inputs.detach(), known[0].target)
    else:
        with torch.inference_mode(False), torch.enable_grad(), switched(searching, True):
            moved, success = _search(inputs, loss_function, criterion_function, first_steps, decay_factor, max_steps)
    if return_success:
        return moved, success
    if criterion_function is not not_matched and not as_published.get() and not success.all():
        warnings.warn("FGIM left some rows short of the criterion; return_success=True marks them", stacklevel=2)
    return moved


def _recognise(loss: Any, criterion: Any) -> tuple[_BinaryLoss, float] | None:
    """The loss and the tolerance, if both callbacks are ours and agree."""
    loss = loss.func if isinstance(loss, partial) and not loss.args else loss
    ours = isinstance(criterion, partial) and criterion.func is binary_classification_criterion and not criterion.args
    if not (ours and isinstance(loss, _BinaryLoss)):
        return None
    given = {"t": _TOLERANCE, "target": 1, "binary_classifier": None} | criterion.keywords
    agree = given["binary_classifier"] is loss.classifier and given["target"] == loss.target
    return (loss, given["t"]) if agree and 0 < given["t"] <= 1 else None


def _search(
    inputs: Tensor, loss: _Callback, criterion: _Callback, weights: list[float], decay: float, max_steps: int
) -> tuple[Tensor, Tensor]:
    """No row is dropped or moved, since a callback may pair rows with its own data by position."""
    published, x = as_published.get(), inputs.detach().repeat(len(weights), 1, 1)
    sizes = torch.tensor(weights, device=x.device, dtype=torch.promote_types(x.dtype, torch.float32))[:, None, None]
    done, updates = torch.zeros(x.shape[:2], dtype=torch.bool, device=x.device), max(max_steps - published, 0)
    for update in range(updates + 1):
        met = criterion(x.requires_grad_())
        if met.numel() != done.numel():
            raise InputError(f"the criterion must give {list(done.shape)} truth values, got {list(met.shape)}")
        done = done | (met.reshape(done.shape) > 0)
        # A row's answer is known only once its first weight has succeeded.
        if update == updates or (done.any(0) if published else done[0]).all():
            break
        gradient = torch.autograd.grad(loss(x).sum(), x)[0]
        x = x.detach().where(done[..., None], (x.detach() - sizes * gradient).to(x.dtype))
        sizes = sizes * decay
    moved = x.detach()[done.byte().argmax(0), torch.arange(len(inputs), device=x.device)]
    finite = moved.isfinite().all(1)
    return moved.where(finite[:, None], inputs.detach()), done.any(0) & finite
