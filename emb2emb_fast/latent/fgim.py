"""Fast gradient iterative modification: move each vector until a classifier agrees with a target."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent import tracing
from emb2emb_fast.latent.networks import as_logits, real_logit
from emb2emb_fast.ops import backends
from emb2emb_fast.ops import fgim as fused
from emb2emb_fast.ops.chains import Layer
from emb2emb_fast.ops.checks import check_count, check_floating, check_shape
from emb2emb_fast.ops.reference import fgim as reference
from emb2emb_fast.ops.reference.fgim import FGIMResult, Network, Settings

_MAX_STEPS, _MAX_WEIGHTS = 10_000, 100


class _Borrowed:
    """A network that FGIM uses but does not own: nn.Module does not look inside this holder."""

    def __init__(self, network: Network | None) -> None:
        self.network = network
        self._traced = tracing.fingerprint(network), tracing.trace(network)

    def layers(self) -> list[Layer] | None:
        """The present weights as a chain, or None if the network is not one."""
        if not torch.compiler.is_compiling() and (now := tracing.fingerprint(self.network)) != self._traced[0]:
            self._traced = now, tracing.trace(self.network)
        chain = self._traced[1]
        return None if chain is None else [Layer(linear.weight, linear.bias, slope) for linear, slope in chain]


class _StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: Tensor, moved: Tensor) -> Tensor:
        return moved.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        return upstream, None


class FGIM(nn.Module):
    """Gradient descent on each row of z, with ever larger `weights`, until `classifier` meets the target.

    The loss is `style_weight` times the classifier's BCE, plus the rest times the cosine distance to
    the source, plus `adversarial_weight` times the discriminator's loss, plus `extra_loss`. A row is
    done when every aspect's probability is within `tolerance` (by default 1 - `threshold`) of its
    target. The networks are borrowed: they are not among this module's parameters, and neither
    `.train()` nor `.to()` reaches them. docs/fgim.md has the full definition.
    """

    def __init__(
        self,
        classifier: Network,
        threshold: float = 0.9,
        weights: Iterable[float] = (1, 10, 100, 1000),
        max_steps: int = 30,
        decay: float = 1.0,
        style_weight: float = 1.0,
        discriminator: Network | None = None,
        adversarial_weight: float = 0.0,
        tolerance: float | None = None,
        extra_loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        for name, function in ("classifier", classifier), ("discriminator", discriminator), ("extra_loss", extra_loss):
            if not callable(function) and (function is not None or name == "classifier"):
                raise InputError(f"{name} must be a module or a function, got {type(function).__name__}")
        if not isinstance(weights, Iterable):
            raise InputError(f"weights must be a sequence of step sizes, got {weights!r}")
        self._classifier, self._discriminator = _Borrowed(classifier), _Borrowed(discriminator)
        self._extra_loss = (extra_loss,)
        self.threshold, self.tolerance = threshold, tolerance
        self.weights, self.decay = tuple(float(weight) for weight in weights), decay
        self.max_steps = operator.index(max_steps)
        self.style_weight, self.adversarial_weight = style_weight, adversarial_weight
        self._check_settings()

    @property
    def classifier(self) -> Any:
        return self._classifier.network

    @property
    def discriminator(self) -> Any:
        return self._discriminator.network

    def __setattr__(self, name: str, value: Any) -> None:
        # nn.Module would adopt a new network as its own child.
        if name in ("classifier", "discriminator"):
            name, value = f"_{name}", _Borrowed(value)
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._settings()._asdict().items())

    def forward(self, z: Any, target: Any = 1, source: Any = None) -> Any:
        """The moved vectors [B, d]. Their gradient passes straight through to `z`."""
        return self.search(z, target, source).z

    def search(self, z: Any, target: Any = 1, source: Any = None) -> FGIMResult:
        """The moved vectors, with each row's success, steps, weight index and confidence."""
        if isinstance(z, np.ndarray):
            return FGIMResult._make(part.numpy() for part in self.search(_as_tensor(z), target, source))
        check_floating("z", z)
        check_shape("z", z, "rows", "size")
        if not torch.compiler.is_compiling():
            self._check_settings()
        start = z.detach()
        if source is not None:
            source = _as_tensor(source).detach().to(z.device)
            check_floating("source", source)
            check_shape("source", source, *z.shape)
        source = start if source is None else source

        backend, networks = self._plan(z)
        if backend == "reference":
            result = self._search_by_autograd(start, target, source)
        else:
            check_shape("z", z, "rows", networks[0][0].weight.shape[1])
            targets = _targets(target, z, networks[0][-1].weight.shape[0], may_wait=False)
            result = fused.fused_fgim(backend, start, targets, source, self._settings(), *networks)
        if z.requires_grad and torch.is_grad_enabled():
            return FGIMResult(_StraightThrough.apply(z, result.z), *result[1:])
        return result

    def backend_for(self, z: Any) -> str:
        """The back end that would search `z`."""
        return self._plan(_as_tensor(z))[0]

    def _plan(self, z: Tensor) -> tuple[str, Any]:
        """The back end, and for a kernel both networks' layers."""
        classifier = self._classifier.layers()
        discriminator = self._discriminator.layers() if self.adversarial_weight else []
        if self._extra_loss[0] is not None:
            return backends.choose("FGIM", (), "extra_loss needs autograd"), None
        if classifier is None or discriminator is None:
            obstacle = "a network is not a plain chain of Linear, ReLU, LeakyReLU and Dropout"
            return backends.choose("FGIM", (), obstacle), None
        return fused.backend_for(z, classifier, discriminator, self.style_weight), (classifier, discriminator)

    def _search_by_autograd(self, z: Tensor, target: Any, source: Tensor) -> FGIMResult:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast(z.device.type, enabled=False):
            classifier = as_logits(self.classifier, "classifier", z.dtype)
            critic = as_logits(self.discriminator, "discriminator", z.dtype) if self.adversarial_weight else None
            try:
                aspects = classifier(z.new_zeros(2, z.shape[1])).shape[1]
            except RuntimeError as error:
                raise InputError(f"the classifier cannot read z of shape {list(z.shape)}: {error}") from error
            discriminator = None if critic is None else lambda x: real_logit(critic(x))
            targets = _targets(target, z, aspects, may_wait=True)
            return reference.fgim(z, targets, source, self._settings(), classifier, discriminator, self._extra_loss[0])

    def _settings(self) -> Settings:
        tolerance = 1 - self.threshold if self.tolerance is None else self.tolerance
        numbers = map(float, (self.decay, tolerance, self.style_weight, self.adversarial_weight))
        return Settings(tuple(self.weights), self.max_steps, *numbers)

    def _check_settings(self) -> None:
        check_count("the number of weights", len(self.weights), _MAX_WEIGHTS)
        check_count("max_steps", self.max_steps, _MAX_STEPS)
        for name, valid, expected in (
            ("weights", all(0 < weight < math.inf for weight in self.weights), "be positive and finite"),
            ("threshold", 0 < self.threshold < 1, "lie strictly between 0 and 1"),
            ("tolerance", self.tolerance is None or 0 < self.tolerance <= 1, "lie above 0 and at most 1"),
            ("decay", 0 < self.decay < math.inf, "be positive and finite"),
            ("style_weight", 0 <= self.style_weight <= 1, "lie in 0..1"),
            ("adversarial_weight", 0 <= self.adversarial_weight < math.inf, "be finite and not negative"),
            (
                "adversarial_weight",
                self.discriminator is not None or not self.adversarial_weight,
                "come with a discriminator",
            ),
        ):
            if not valid:
                raise InputError(f"{name} must {expected}, got {getattr(self, name)}")


def _as_tensor(value: Any, dtype: torch.dtype | None = None) -> Tensor:
    # The copy takes in read-only and reversed arrays, which torch cannot share.
    return torch.as_tensor(value.copy() if isinstance(value, np.ndarray) else value, dtype=dtype)


def _targets(target: Any, z: Tensor, aspects: int, may_wait: bool) -> Tensor:
    """The target as [B, A], in the widest dtype that the device has. Unless it `may_wait`, none on a GPU is read."""
    dtype = torch.float32 if z.is_mps else torch.float64
    if isinstance(target, (int, float)) and aspects == 1 and 0 <= target <= 1:
        return z.new_full((z.shape[0], 1), target, dtype=dtype)
    try:
        values = _as_tensor(target, dtype).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"target must be a number or a tensor of numbers in 0..1, got {target!r}") from error
    rows, shape = z.shape[0], tuple(values.shape)
    if aspects == 1 and len(shape) < 2:
        values = values.reshape(-1, 1)
    if values.dim() != 2 or values.shape[0] not in (1, rows) or values.shape[1] != aspects:
        expected = (
            f"be a number or have shape [{rows}]"
            if aspects == 1
            else f"have shape [1, {aspects}] or [{rows}, {aspects}]"
        )
        raise InputError(f"the classifier has {aspects} output(s), so target must {expected}, got shape {list(shape)}")
    if not torch.compiler.is_compiling() and (may_wait or not values.is_cuda):
        numbers = values.numpy(force=True)  # for so few numbers, much faster than torch
        if len(outside := numbers[(numbers < 0) | (numbers > 1)]):
            raise InputError(f"target must lie in 0..1, or be NaN to leave an aspect free, got {outside[0]}")
    return values.to(z.device).expand(rows, aspects)
