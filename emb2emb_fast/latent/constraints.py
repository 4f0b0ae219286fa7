"""Turns FGIM's `radius`, `norm`, `frozen`, `bounds` and `sphere` into the region of each row.

Every limit is drawn in by the rounding of z's dtype, so that the answer meets it as the caller receives it.
"""

import math
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.targets import as_tensor, moved_to, widest_dtype
from emb2emb_fast.ops.reference.fgim_region import Region, length

_SUMMING_ERROR = 8  # in units of the working precision, for a sum of squares


class Constraints(NamedTuple):
    radius: float | None
    norm: float | str
    frozen: Any  # anything that makes a boolean tensor
    bounds: tuple[Any, Any] | None  # numbers, anything that makes a tensor, or None
    sphere: bool

    @property
    def max_norm(self) -> bool:
        return self.norm != 2

    @property
    def is_absent(self) -> bool:
        return self.radius is None and self.frozen is None and self.bounds is None and not self.sphere

    def check(self) -> None:
        if self.norm not in (2, math.inf, "inf"):
            raise InputError(f'norm must be 2 or "inf", got {self.norm!r}')
        if self.radius is not None and not (isinstance(self.radius, Real) and 0 <= self.radius < math.inf):
            raise InputError(f"radius must be one number, finite and not negative, got {self.radius!r}")
        if self.bounds is not None and not (isinstance(self.bounds, (tuple, list)) and len(self.bounds) == 2):
            raise InputError(f"bounds must be a pair (lower, upper), got {self.bounds!r}")
        if self.sphere and (self.bounds is not None or (self.radius is not None and self.max_norm)):
            raise InputError("sphere cannot be combined with bounds, or with a radius in the L-infinity norm")

    def region(self, z: Tensor) -> Region:
        """For z [B, ...]. The region's rows are flat."""
        if self.is_absent:
            return Region(max_norm=self.max_norm)
        wide, eps = z.to(torch.promote_types(z.dtype, torch.float32)), torch.finfo(z.dtype).eps
        box, radius = None, None
        if self.bounds is not None:
            box = _limits(*self.bounds, z)
        if self.radius is not None and self.max_norm:
            reach = wide.abs().mul_(-eps).add_(self.radius * (1 - 2 * eps)).clamp_(min=0)
            box = _intersection(box, wide - reach, wide + reach)
        elif self.radius is not None:
            share = 1 - eps - _SUMMING_ERROR * torch.finfo(wide.dtype).eps
            radius = length(wide.flatten(1)).mul_(-eps * (1 + self.sphere)).add_(share * self.radius).clamp_(min=0)
        if self.frozen is not None:
            frozen = _fitted("frozen", _mask(self.frozen), z)
            box = _intersection(box, wide.where(frozen, -math.inf), wide.where(frozen, math.inf))
        lower, upper = (None, None) if box is None else (part.to(wide).expand(z.shape).flatten(1) for part in box)
        return Region(lower, upper, radius, self.max_norm, bool(self.sphere))


def _intersection(box: tuple[Tensor, Tensor] | None, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    return (lower, upper) if box is None else (lower.maximum(box[0]), upper.minimum(box[1]))


def _mask(frozen: object) -> Tensor:
    mask = as_tensor(frozen)
    if mask.dtype != torch.bool:
        raise InputError(f"frozen must be a mask of True and False, got {mask.dtype}")
    return mask


def _limits(lower: object, upper: object, z: Tensor) -> tuple[Tensor, Tensor]:
    lowest, highest = _inward(lower, z, math.inf), _inward(upper, z, -math.inf)
    if not lowest.is_cuda and not highest.is_cuda and not (lowest <= highest).all():
        raise InputError(f"bounds must have a lower limit that is at most the upper one in {z.dtype}, and no NaN")
    return moved_to(z, lowest), moved_to(z, highest)


def _inward(limit: object, z: Tensor, toward: float) -> Tensor:
    """The nearest number of z's dtype that does not pass the limit."""
    try:
        exact = as_tensor(-toward if limit is None else limit, widest_dtype(z)).detach()
    except (TypeError, ValueError) as error:
        raise InputError(f"bounds must hold numbers, tensors or None, got {limit!r}") from error
    _check_fit("bounds", exact, z)
    rounded = exact.to(z.dtype)
    passes = rounded < exact if toward > 0 else rounded > exact
    return rounded.nextafter(torch.full_like(rounded, toward)).where(passes, rounded)


def _fitted(name: str, tensor: Tensor, z: Tensor) -> Tensor:
    _check_fit(name, tensor, z)
    return tensor.to(z.device)


def _check_fit(name: str, tensor: Tensor, z: Tensor) -> None:
    sizes = zip(reversed(tensor.shape), reversed(z.shape), strict=False)
    if tensor.dim() > z.dim() or any(own not in (1, size) for own, size in sizes):
        raise InputError(f"{name} must broadcast to z's shape {list(z.shape)}, got {list(tensor.shape)}")
