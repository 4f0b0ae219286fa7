"""One step of descent: plainly, across processes, or replayed as a CUDA graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

MAX_GRADIENT_NORM = 1.0
_WARM_UP_STEPS = 3  # they compile the kernels and make the optimizer's state, which capture cannot


class _Objective(nn.Module):
    """A loss as a module, for DistributedDataParallel."""

    def __init__(self, module: nn.Module, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.module, self.loss = module, loss

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        return self.loss(*inputs)


class Step:
    """AdamW, with each part's own peak learning rate and its gradient clipped on its own."""

    def __init__(self, loss: Callable[..., Tensor], rates: Mapping[nn.Module, float], **options: Any) -> None:
        self._loss = loss
        groups = [
            {"params": [weight for weight in part.parameters() if weight.requires_grad], "lr": rate, "peak": rate}
            for part, rate in rates.items()
        ]
        groups = [group for group in groups if group["params"]]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True, **options)

    def share(self, module: nn.Module) -> None:
        """Average the gradients over the process group."""
        shared = nn.parallel.DistributedDataParallel(_Objective(module, self._loss), find_unused_parameters=True)
        self._loss = lambda *inputs: shared(inputs)

    def __call__(self, inputs: Sequence[Tensor], rate_factor: float) -> Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * rate_factor
        return self._descend(inputs)

    def _descend(self, inputs: Sequence[Tensor]) -> Tensor:
        self.optimizer.zero_grad()
        loss = self._loss(*inputs)
        loss.backward()
        for group in self.optimizer.param_groups:
            nn.utils.clip_grad_norm_(group["params"], MAX_GRADIENT_NORM)
        self.optimizer.step()
        return loss.detach()


class GraphedStep(Step):
    """The loss, its gradients and every part's update as one launch.

    The loss must not wait for the device, and its inputs must keep their shapes.
    """

    def __init__(self, loss: Callable[..., Tensor], rates: Mapping[nn.Module, float]) -> None:
        super().__init__(loss, rates, capturable=True)
        self._calls, self._graph = 0, torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []

    def __call__(self, inputs: Sequence[Tensor], rate_factor: float) -> Tensor:
        with torch.cuda.device(inputs[0].device):
            for group in self.optimizer.param_groups:
                if not isinstance(group["lr"], Tensor):  # a number would be frozen into the graph
                    group["lr"] = torch.zeros((), device=inputs[0].device)
                group["lr"].fill_(group["peak"] * rate_factor)
            self._calls += 1
            if self._calls <= _WARM_UP_STEPS:
                return self._warm_up(inputs)
            if not self._inputs:
                self._inputs = [tensor.clone() for tensor in inputs]
                self.optimizer.zero_grad()
                with torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):  # its own may be another GPU's
                    self._result = self._descend(self._inputs)
            torch._foreach_copy_(self._inputs, list(inputs))
            self._graph.replay()
            return self._result

    def _warm_up(self, inputs: Sequence[Tensor]) -> Tensor:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            loss = self._descend(inputs)
        torch.cuda.current_stream().wait_stream(side)
        return loss
