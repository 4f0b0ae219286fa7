"""One call of FGIM: read the networks, choose a back end, search, and make sure of the successes."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent import outputs, targets, tracing
from emb2emb_fast.latent.constraints import Constraints
from emb2emb_fast.latent.folding import second_less_first
from emb2emb_fast.latent.networks import Ending, Network, Reader, real_logit
from emb2emb_fast.latent.outputs import Meaning, Output
from emb2emb_fast.latent.rules import Misfit, Untraceable
from emb2emb_fast.ops import backends, gpu
from emb2emb_fast.ops import fgim as fused
from emb2emb_fast.ops.checks import check_shape
from emb2emb_fast.ops.layers import Graph
from emb2emb_fast.ops.reference import fgim_ladder, fgim_nearest
from emb2emb_fast.ops.reference.fgim import Found, Networks, Problem, Settings, new_found, with_distance
from emb2emb_fast.ops.reference.fgim_goal import Goal

_SAMPLE_ROWS = 5
_WIDEST_CLASS_TOLERANCE = 1 - 1e-6  # at 1, a class's score would be minus infinity
_NO_NETWORK = Graph((), ())


class Borrowed:
    """A network that FGIM uses but does not own: nn.Module does not look inside this holder."""

    def __init__(self, network: Network | None) -> None:
        self.network = network
        # What took a run of the network to learn, by the structure that it had then.
        self.agreements: dict[Hashable, bool] = {}
        self.meanings: dict[Hashable, Meaning] = {}

    def __getstate__(self) -> dict[str, object]:
        return {"network": self.network}

    def __setstate__(self, state: dict[str, Network]) -> None:
        Borrowed.__init__(self, state["network"])


class Request(NamedTuple):
    classifier: Borrowed
    discriminator: Borrowed | None
    extra_loss: Callable[[Tensor, Tensor], Tensor] | None
    output: Output | None
    settings: Settings
    constraints: Constraints


@contextmanager
def _with_autograd() -> Iterator[None]:
    with torch.inference_mode(False), torch.enable_grad():
        yield


class Search:
    """For z [B, ...], without a gradient. Build and run it under no_grad, and outside autocast."""

    def __init__(self, request: Request, z: Tensor, context: Mapping[str, Tensor]) -> None:
        self._request, self._shaped, self._z, self._context = request, z, z.flatten(1), context
        self._gives_logits = self._has_one_logit = False
        self.obstacle: str | None = None  # what about the networks rules out every kernel
        self._fused: tuple[fused.Case, Meaning, int] | None = None
        try:
            self._fused = self._as_case()
        except Untraceable as reason:
            self.obstacle = str(reason)
        if self._fused is None:
            self.backend = backends.choose("FGIM", (), self.obstacle)
        else:
            self.backend = fused.backend_for(self._z, self._fused[0])

    def run(self, target: object, source: Tensor | None, autocast: torch.dtype | None) -> Found:
        """The answer has flat rows. `autocast` is the dtype in which the caller would run the classifier, if any."""
        if self._fused is None or self.backend == "reference":
            if not len(self._z):
                return new_found(self._z)._replace(out=self._z.clone())
            meaning, width = self._meaning_by_running()
            problem = self._problem(target, source, meaning, width)
            found, is_sure = self._by_autograd(problem, meaning), True
        else:
            case, meaning, width = self._fused
            problem = self._problem(target, source, meaning, width)
            found, is_sure = fused.fused_fgim(self.backend, _folded(problem) if self._has_one_logit else problem, case)
        if not len(self._z):
            return found._replace(out=self._z.clone())
        if is_sure and autocast is None:
            return found
        # A weight that is cast under no_grad must not stay in the cache, where the caller's training would find it.
        with torch.autocast(self._z.device.type, autocast, enabled=autocast is not None, cache_enabled=False):
            return self._confirmed(found, problem, meaning)

    def _as_case(self) -> tuple[fused.Case, Meaning, int]:
        """The networks as a kernel takes them, and the meaning and the number of the classifier's outputs."""
        request, z = self._request, self._z
        if self._shaped.dim() > 2 or self._context:
            raise Untraceable("sequences and context need autograd")
        trace = self._trace("classifier", request.classifier, request.output)
        self._gives_logits = trace.gives_logits
        if request.extra_loss is not None:
            raise Untraceable("extra_loss needs autograd")
        classifier, width = trace.graph, trace.graph.layers[-1].width
        meaning = self._meaning(trace.ending, width)
        if meaning.from_probabilities:
            raise Untraceable("the classifier's probabilities do not come straight from a sigmoid")
        self._has_one_logit = meaning.kind == "softmax" and width == 2 and request.settings.tolerance <= 0.5
        if self._has_one_logit:
            classifier = Graph(second_less_first(classifier.layers, z), classifier.constants)
        discriminator = _NO_NETWORK
        if request.discriminator is not None:
            discriminator = self._trace("discriminator", request.discriminator, "logits").graph
            if (logits := discriminator.layers[-1].width) > 2:
                raise InputError(f"the discriminator must give one or two logits, got {logits}")
            if logits == 2:
                discriminator = Graph(second_less_first(discriminator.layers, z), discriminator.constants)
        constraints = request.constraints
        is_plain = (
            (meaning.kind == "logits" or self._has_one_logit) and constraints.is_absent and not constraints.max_norm
        )
        return fused.Case(classifier, discriminator, request.settings, is_plain), meaning, width

    def _trace(self, name: str, borrowed: Borrowed, output: Output | None) -> tracing.Trace:
        assert borrowed.network is not None
        try:
            trace = tracing.trace(borrowed.network, self._z, outputs.UNDONE[output])
        except Untraceable as reason:
            raise Untraceable(f"the {name} {reason}") from None
        except Misfit as error:
            raise InputError(f"the {name} cannot read z of shape {list(self._z.shape)}: {error}") from None
        if (obstacle := backends.obstacle_among([self._z, *trace.graph.constants])) is not None:
            self._gives_logits |= name == "classifier" and trace.gives_logits
            raise Untraceable(obstacle)
        agrees = borrowed.agreements.get(structure := trace.structure)
        if agrees is None and not gpu.capturing(self._z):
            with _with_autograd(), self._blaming(name):
                reader = Reader(borrowed.network, name, self._z.dtype, outputs.UNDONE[output])
                agrees = borrowed.agreements[structure] = tracing.agrees(trace, reader, self._sample())
        if agrees is False:
            raise Untraceable(f"the {name}'s outputs or gradients differ from those of its traced layers")
        return trace

    def _sample(self) -> Tensor:
        """The first rows, made finite. Without a context, there are always enough."""
        rows = self._z[:_SAMPLE_ROWS].nan_to_num(0, 0, 0)
        if self._context or len(rows) == _SAMPLE_ROWS:
            return rows
        shape = _SAMPLE_ROWS - len(rows), rows.shape[1]
        return torch.cat([rows, torch.arange(shape[0] * shape[1], device=rows.device).view(shape).sin().to(rows.dtype)])

    @contextmanager
    def _blaming(self, name: str) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, IndexError, TypeError) as error:
            hint = "; ef.head(model) takes the head of a transformers classifier" * isinstance(error, IndexError)
            raise InputError(f"the {name} cannot read z of shape {list(self._shaped.shape)}: {error}{hint}") from error

    @property
    def _may_wait(self) -> bool:
        """A fused search on a GPU never waits for it."""
        return self.backend not in ("cuda", "triton", "tiles") and not gpu.capturing(self._z)

    @cached_property
    def _reader(self) -> Reader:
        return self._new_reader("classifier", self._request.classifier, self._request.output, self._context)

    def _new_reader(
        self, name: str, borrowed: Borrowed, output: Output | None, context: Mapping[str, Tensor]
    ) -> Reader:
        assert borrowed.network is not None
        shape = tuple(self._shaped.shape[1:]) if self._shaped.dim() > 2 else None
        return Reader(borrowed.network, name, self._z.dtype, outputs.UNDONE[output], shape, context)

    def _meaning(self, ending: Ending | None, width: int) -> Meaning:
        output, known = self._request.output, self._request.classifier.meanings
        meaning = outputs.evident_meaning(output, ending, self._gives_logits) or known.get((output, width))
        if meaning is None:
            with _with_autograd():
                meaning = known[output, width] = outputs.observed_meaning(output, self._reader, self._sample())
        if meaning.kind == "softmax" and width < 2:
            raise InputError('output="softmax" needs two outputs or more, and the classifier has one')
        return meaning

    def _meaning_by_running(self) -> tuple[Meaning, int]:
        with _with_autograd(), self._blaming("classifier"):
            first = self._reader.read(self._z[:2].nan_to_num(0, 0, 0).requires_grad_())
        if not first.requires_grad:
            raise InputError(outputs.NO_GRADIENT)
        return self._meaning(self._reader.ending, first.shape[1]), first.shape[1]

    def _problem(self, target: object, source: Tensor | None, meaning: Meaning, width: int) -> Problem:
        z, settings, may_wait = self._z, self._request.settings, self._may_wait
        if meaning.kind == "softmax":
            settings = settings._replace(tolerance=min(settings.tolerance, _WIDEST_CLASS_TOLERANCE))
        if meaning.kind != "softmax":
            wanted = targets.aspect_targets(target, z, width, meaning.kind == "value", may_wait)
            goal = Goal(meaning.kind, wanted, settings.tolerance)
        elif isinstance(target, str) and target == "other":
            present = self._reader.read(z).argmax(1, keepdim=True) if len(z) else z[:, :1]
            goal = Goal("other", present.to(targets.widest_dtype(z)), settings.tolerance)
        else:
            goal = Goal("class", targets.class_targets(target, z, width, may_wait), settings.tolerance)
        region = self._request.constraints.region(self._shaped)
        return Problem(z, z if source is None else source.flatten(1), goal, region, settings)

    def _by_autograd(self, problem: Problem, meaning: Meaning, batch_rows: Tensor | None = None) -> Found:
        """`batch_rows` are the numbers of the problem's rows, if it is a part of the batch."""
        request = self._request

        def classifier(x: Tensor, rows: Tensor) -> Tensor:
            return meaning.convert(self._reader.read(x, rows if batch_rows is None else batch_rows[rows]))

        def extra_loss(x: Tensor, source: Tensor) -> Tensor:
            assert request.extra_loss is not None
            shape = len(x), *self._shaped.shape[1:]
            loss = request.extra_loss(x.view(shape), source.view(shape))
            check_shape("extra_loss's result, one value a row,", loss, len(x))
            return loss

        critic = None
        if request.discriminator is not None:
            critic = self._new_reader("discriminator", request.discriminator, "logits", {})
        networks = Networks(
            classifier,
            None if critic is None else lambda x, _: real_logit(critic.read(x)),
            None if request.extra_loss is None else extra_loss,
        )
        with _with_autograd():
            return (fgim_ladder if problem.settings.weights else fgim_nearest).search(problem, networks)

    def _confirmed(self, found: Found, problem: Problem, meaning: Meaning) -> Found:
        """Reads the answer as the caller will. What fails only now is searched again, unless a GPU must wait."""
        out = found.out.to(self._z.dtype)
        finite = out.isfinite().all(1)
        measure = problem.goal.measure(meaning.convert(self._reader.read(out)))
        success = found.success & measure.met & finite
        doubtful = (success != found.success) | (finite != found.out.isfinite().all(1))
        confidence = (1 - measure.gap).to(found.confidence.dtype).masked_fill(found.confidence.isnan(), torch.nan)
        found = found._replace(out=out.where(finite[:, None], self._z), success=success, confidence=confidence)
        found = with_distance(found, problem)
        if self._may_wait and len(rows := doubtful.nonzero()[:, 0]):
            for whole, part in zip(found, self._by_autograd(problem.take(rows), meaning, rows), strict=True):
                whole[rows] = part
        return found


def _folded(problem: Problem) -> Problem:
    """The same problem on the difference of a softmax's two logits."""
    goal = problem.goal
    return problem._replace(
        goal=Goal("logits", goal.target if goal.kind == "class" else 1 - goal.target, goal.tolerance)
    )
