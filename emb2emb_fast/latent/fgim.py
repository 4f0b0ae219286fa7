"""Fast gradient iterative modification: move each vector until a classifier agrees with a target."""

import math
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent import compiled
from emb2emb_fast.latent.constraints import Constraints
from emb2emb_fast.latent.heads import Head
from emb2emb_fast.latent.networks import Network, unwrap
from emb2emb_fast.latent.outputs import UNDONE, Output
from emb2emb_fast.latent.searching import Borrowed, Request, Search
from emb2emb_fast.latent.targets import as_tensor
from emb2emb_fast.ops.catalogue import BACKEND_OF, FLOOR
from emb2emb_fast.ops.checks import check_count, check_floating, check_shape
from emb2emb_fast.ops.reference.fgim import FGIMResult, Found, Settings

# Passing these very weights says that they are meant, so only the default's own tuple brings the warning.
PAPER_WEIGHTS = (1.0, 10.0, 100.0, 1000.0)
_DEFAULT_WEIGHTS = (1, 10, 100, 1000)
_MAX_STEPS, _MAX_WEIGHTS = 10_000, 100
_Borrowed = Borrowed  # its name in pickles


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, moved: Tensor) -> Tensor:
        return moved.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream, None


class FGIM(nn.Module):
    """Moves each row of z until `classifier` meets the target. docs/fgim.md has the full definition.

    The networks are borrowed: they are not among this module's parameters, and neither `.train()` nor `.to()` reaches
    them.

    Args:
        classifier: A module or a function from z [B, d] to [B] or [B, A], for A aspects or classes.
        threshold: The probability that the target must reach.
        weights: "auto" finds the smallest move, at any scale. Numbers are the papers' step sizes, tried in turn.
        max_steps: For each weight, or in all under "auto".
        decay: Each step of a weight is this many times the one before.
        style_weight: The classifier's share of the loss. The rest goes to the cosine distance from the source.
        discriminator: From z to the logit that it is real.
        adversarial_weight: The weight of the discriminator's loss.
        tolerance: A row is done when every output is this near its target; by default 1 - `threshold`.
        extra_loss: From x and the source, both in z's shape, to one more loss for each row [B].
        output: What the classifier returns: "logits", "softmax" (a softmax's logits), "probability" or "value".
        radius: The longest move allowed.
        norm: 2 or "inf", in which moves are measured.
        frozen: A boolean mask, which broadcasts to z, of the coordinates that stay.
        bounds: The least and the greatest value, as numbers or tensors that broadcast to z; either may be None.
        sphere: Keep each row's length.

    Example:
        >>> classifier = torch.nn.Linear(16, 1)
        >>> moved = ef.FGIM(classifier, threshold=0.9, weights="auto")(torch.randn(4, 16), target=1)
        >>> bool((classifier(moved).sigmoid() > 0.9).all())
        True
    """

    def __init__(
        self,
        classifier: Network,
        threshold: float = 0.9,
        weights: Iterable[float] | Literal["auto"] = _DEFAULT_WEIGHTS,
        max_steps: int = 30,
        decay: float = 1.0,
        style_weight: float = 1.0,
        discriminator: Network | None = None,
        adversarial_weight: float = 0.0,
        tolerance: float | None = None,
        extra_loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        *,
        output: Output | None = None,
        radius: float | None = None,
        norm: float | Literal["inf"] = 2,
        frozen: Tensor | np.ndarray | Sequence[bool] | None = None,
        bounds: tuple[Tensor | np.ndarray | float | None, Tensor | np.ndarray | float | None] | None = None,
        sphere: bool = False,
    ) -> None:
        super().__init__()
        for name, function in ("classifier", classifier), ("discriminator", discriminator), ("extra_loss", extra_loss):
            if not callable(function) and (function is not None or name == "classifier"):
                hint = "; ef.head(model) makes one from a scikit-learn estimator" * hasattr(function, "predict")
                raise InputError(f"{name} must be a module or a function, got {type(function).__name__}{hint}")
        if not isinstance(weights, Iterable):
            raise InputError(f'weights must be a sequence of step sizes or "auto", got {weights!r}')
        self._classifier, self._discriminator = Borrowed(classifier), Borrowed(discriminator)
        self._extra_loss = (extra_loss,)
        self.threshold, self.tolerance, self.output = threshold, tolerance, output
        self.weights = weights if isinstance(weights, str) else tuple(float(weight) for weight in weights)
        self.max_steps, self.decay = operator.index(max_steps), decay
        self.style_weight, self.adversarial_weight = style_weight, adversarial_weight
        radius = float(radius) if isinstance(radius, Tensor) and radius.dim() == 0 else radius
        self.radius, self.norm, self.frozen, self.bounds, self.sphere = radius, norm, frozen, bounds, sphere
        self._may_warn = weights is _DEFAULT_WEIGHTS
        self._key = compiled.new_key(self._run)
        self._request()

    @property
    def classifier(self) -> Any:
        return self._classifier.network

    @property
    def discriminator(self) -> Any:
        return self._discriminator.network

    def __setattr__(self, name: str, value: Any) -> None:
        # nn.Module would adopt a new network as its own child.
        if name in ("classifier", "discriminator"):
            name, value = f"_{name}", Borrowed(value)
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        absent = dict.fromkeys(("output", "radius", "frozen", "bounds")) | {"norm": 2, "sphere": False}
        super().__setstate__(absent | {"_may_warn": False} | state)  # an older pickle lacks these
        self._key = compiled.new_key(self._run)

    def extra_repr(self) -> str:
        shown = self._settings()._asdict() | {"weights": self.weights, "output": self.output, "radius": self.radius}
        return ", ".join(f"{name}={value!r}" for name, value in shown.items() if value is not None)

    def forward(self, z: Any, target: Any = 1, source: Any = None, context: Mapping[str, Any] | None = None) -> Any:
        """The moved vectors, in z's shape. Their gradient passes straight through to `z`. See `search`."""
        return self._find(z, target, source, context).out

    def search(
        self, z: Any, target: Any = 1, source: Any = None, context: Mapping[str, Any] | None = None
    ) -> FGIMResult:
        """The moved vectors, with each row's success, steps, weight index, confidence and distance.

        Args:
            z: A tensor or a NumPy array [B, d], or [B, T, d] for a sequence.
            target: A number, [B], [1, A] or [B, A], where NaN leaves an aspect free. Under a softmax: a class,
                [B] classes, one-hot rows or "other".
            source: In z's shape, what the cosine term stays near; by default `z`.
            context: Tensors [B, ...] that the classifier gets as keyword arguments, cut to the rows that it reads.

        Example:
            >>> fgim = ef.FGIM(torch.nn.Linear(16, 3), weights="auto", output="softmax")
            >>> fgim.search(torch.randn(2, 16), target=2).success
            tensor([True, True])
        """
        found = self._find(z, target, source, context)
        result = FGIMResult(found.out, found.success, found.steps, found.weight_index, found.confidence)
        result.distance = found.distance
        return result

    def backend_for(self, z: Any) -> str:
        """The back end that would search `z`."""
        with self._prepared(_checked(as_tensor(z)), {}) as (search, _):
            return BACKEND_OF.get(search.backend, search.backend)

    def why(self, z: Any) -> str:
        """One sentence: the back end that would search `z`, and what rules out a faster one."""
        z = _checked(as_tensor(z))
        with self._prepared(z, {}) as (search, _):
            backend = BACKEND_OF.get(search.backend, search.backend)
            if backend == FLOOR:
                return (
                    f"The {backend} back end serves, in PyTorch, because no kernel is on for this search on {z.device}."
                )
            if backend != "reference":
                return f"The {backend} back end serves, with a fused kernel."
            reason = search.obstacle or f"no kernel is on for this search on {z.device}"
            return f"The reference back end serves, in plain PyTorch, because {reason}."

    def _find(self, z: Any, target: Any, source: Any, context: Mapping[str, Any] | None) -> Found:
        if isinstance(z, np.ndarray):
            return Found._make(part.numpy() for part in self._find(as_tensor(z), target, source, context))
        start = _checked(z)
        if source is not None:
            source = as_tensor(source).detach().to(z.device)
            check_floating("source", source)
            check_shape("source", source, *z.shape)
        tensors = {name: _context_tensor(name, value, z) for name, value in (context or {}).items()}
        run = self._run_as_operation if torch.compiler.is_compiling() else self._run
        found = run(start, target, source, tensors)
        if z.requires_grad and torch.is_grad_enabled():
            return Found(_StraightThrough.apply(z, found.out), *found[1:])
        return found

    def _run(self, z: Tensor, target: object, source: Tensor | None, context: Mapping[str, Tensor]) -> Found:
        with self._prepared(z, context) as (search, autocast):
            found = search.run(target, source, autocast)
        if self._may_warn and z.is_cpu and len(z) and self.weights == PAPER_WEIGHTS:
            self._warn_of_long_moves(z, found.distance)
        return found if z.dim() == 2 else found._replace(out=found.out.view(z.shape))

    def _run_as_operation(self, z: Tensor, target: Any, source: Tensor | None, context: Mapping[str, Tensor]) -> Found:
        networks = [network for network in (self.classifier, self.discriminator) if isinstance(network, nn.Module)]
        weights = [weight for network in networks for weight in network.parameters()]
        return compiled.search(self._key, z, target, source, context, weights)

    @contextmanager
    def _prepared(self, z: Tensor, context: Mapping[str, Tensor]) -> Iterator[tuple[Search, torch.dtype | None]]:
        """A search, and the dtype of the autocast that it is shielded from."""
        with torch.no_grad():
            if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(z.device.type):
                with torch.autocast(z.device.type, enabled=False):
                    yield Search(self._request(), z, context), torch.get_autocast_dtype(z.device.type)
            else:
                yield Search(self._request(), z, context), None

    def _warn_of_long_moves(self, z: Tensor, distance: Tensor) -> None:
        distances = distance.numpy()
        if distances[row := int(distances.argmax())] > float(z[row].norm()):
            self._may_warn = False
            warnings.warn(
                "FGIM's default weights moved rows further than their own length, so little of them is left."
                ' weights="auto" finds the smallest move, at any scale.',
                stacklevel=5,
            )

    def _settings(self) -> Settings:
        tolerance = 1 - self.threshold if self.tolerance is None else self.tolerance
        numbers = map(float, (self.decay, tolerance, self.style_weight, self.adversarial_weight))
        return Settings(() if isinstance(self.weights, str) else tuple(self.weights), self.max_steps, *numbers)

    def _request(self) -> Request:
        """The present settings, checked."""
        classifier, output = self._classifier.network, self.output
        if output is None and isinstance(classifier, nn.Module) and isinstance(head := unwrap(classifier), Head):
            output = head.output
        self._check_settings(output)
        constraints = Constraints(self.radius, self.norm, self.frozen, self.bounds, self.sphere)
        constraints.check()
        discriminator = self._discriminator if self.adversarial_weight else None
        return Request(self._classifier, discriminator, self._extra_loss[0], output, self._settings(), constraints)

    def _check_settings(self, output: Output | None) -> None:
        if isinstance(self.weights, str):
            weights_are_valid = self.weights == "auto"
        else:
            check_count("the number of weights", len(self.weights), _MAX_WEIGHTS)
            weights_are_valid = all(0 < weight < math.inf for weight in self.weights)
        check_count("max_steps", self.max_steps, _MAX_STEPS)
        widest = math.inf if output == "value" else 1
        has_discriminator = self._discriminator.network is not None
        for name, valid, expected in (
            ("weights", weights_are_valid, 'be positive and finite, or "auto"'),
            ("output", output in UNDONE, 'be "logits", "softmax", "probability" or "value"'),
            ("threshold", 0 < self.threshold < 1, "lie strictly between 0 and 1"),
            ("tolerance", self.tolerance is None or 0 < self.tolerance <= widest, "lie above 0 and at most 1"),
            ("decay", 0 < self.decay < math.inf, "be positive and finite"),
            ("style_weight", 0 <= self.style_weight <= 1, "lie in 0..1"),
            ("adversarial_weight", 0 <= self.adversarial_weight < math.inf, "be finite and not negative"),
            ("adversarial_weight", has_discriminator or not self.adversarial_weight, "come with a discriminator"),
        ):
            if not valid:
                raise InputError(f"{name} must {expected}, got {getattr(self, name)!r}")


def _checked(z: Any) -> Tensor:
    """z as a tensor without a gradient."""
    check_floating("z", z)
    if z.dim() < 2 or 0 in z.shape[1:]:
        raise InputError(f"z must have shape [rows, size], got {list(z.shape)}; a sequence is [rows, length, size]")
    return z.detach()


def _context_tensor(name: str, value: object, z: Tensor) -> Tensor:
    tensor = as_tensor(value).detach()
    if tensor.shape[:1] != z.shape[:1]:
        raise InputError(f"context[{name!r}] must have z's {z.shape[0]} rows, got shape {list(tensor.shape)}")
    return tensor.to(z.device)
