"""Where FGIM's rows may go: a box, a ball around z, and the sphere through z."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    """[B, d] each to [B, 1]."""
    return (a * b).sum(1, keepdim=True)


def length(a: Tensor, order: float = 2) -> Tensor:
    """[B, d] to [B, 1]."""
    return torch.linalg.vector_norm(a, order, dim=1, keepdim=True)


def finite_rows(x: Tensor) -> Tensor:
    """[B, d] to [B]. Several times faster than isfinite and all."""
    return (x * 0).sum(1) == 0


class Region(NamedTuple):
    """A frozen coordinate has equal limits. With `sphere`, the box does nothing but freeze."""

    lower: Tensor | None = None  # [B, d]
    upper: Tensor | None = None  # [B, d]
    radius: Tensor | None = None  # [B, 1], in the L2 norm; the box holds an L-infinity radius
    max_norm: bool = False  # whether moves are measured in the L-infinity norm
    sphere: bool = False

    @property
    def is_bounded(self) -> bool:
        return self.lower is not None or self.radius is not None

    @property
    def is_free(self) -> bool:
        return not self.is_bounded and not self.sphere

    def take(self, rows: Tensor) -> "Region":
        lower, upper, radius = (None if part is None else part[rows] for part in (self.lower, self.upper, self.radius))
        return Region(lower, upper, radius, self.max_norm, self.sphere)

    def norm(self, move: Tensor) -> Tensor:
        """[B, d] to [B]."""
        return length(move, math.inf if self.max_norm else 2)[:, 0]

    def boxed(self, x: Tensor) -> Tensor:
        return x if self.lower is None else x.clamp(self.lower, self.upper)

    def admits(self, z: Tensor) -> Tensor:
        """[B]: whether the row is finite, and some point meets its constraints."""
        admitted = finite_rows(z)
        if self.lower is not None and self.upper is not None:
            admitted &= (self.lower <= self.upper).all(1)
            if self.radius is not None:
                admitted &= (length(self.boxed(z) - z) <= self.radius)[:, 0]
        return admitted

    def restrict(self, gradient: Tensor, x: Tensor) -> Tensor:
        """The part of a gradient at x that x can follow."""
        gradient = self._unfrozen(gradient)
        if not self.sphere:
            return gradient
        x = self._unfrozen(x)
        return gradient - (dot(gradient, x) / dot(x, x)).nan_to_num(0, 0, 0) * x

    def project(self, x: Tensor, z: Tensor) -> Tensor:
        if self.sphere:
            x = self._onto_sphere(x, z)
        elif self.radius is not None:
            x = _into_ball(self.boxed(x), self.boxed(z), z, self.radius)
        return self.boxed(x)

    def _unfrozen(self, x: Tensor) -> Tensor:
        return x if self.lower is None or self.upper is None else x.where(self.lower < self.upper, 0)

    def _onto_sphere(self, x: Tensor, z: Tensor) -> Tensor:
        """Keeps x's direction from z, and as much of its angle as the radius allows."""
        centre = self._unfrozen(z)
        size = length(centre)
        along = dot(x, centre) / size.square()
        aside = self._unfrozen(x) - along * centre
        across = length(aside) / size
        angle = torch.atan2(across, along)
        if self.radius is not None:
            angle = angle.minimum(2 * (self.radius / (2 * size)).clamp(max=1).asin())
        return z.where((size == 0) | (across == 0), angle.cos() * z + angle.sin() / across * aside)


def _into_ball(x: Tensor, start: Tensor, z: Tensor, radius: Tensor) -> Tensor:
    """Goes back toward the start, which keeps x in the box."""
    way, offset = x - start, start - z
    square, cross, room = dot(way, way), dot(way, offset), radius.square() - dot(offset, offset)
    share = ((cross.square() + square * room).sqrt() - cross) / square
    return x.where(square + 2 * cross <= room, start + share * way)
