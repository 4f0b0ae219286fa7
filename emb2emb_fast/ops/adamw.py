"""AdamW with a clipped gradient, for Linear layers whose inputs and deltas a kernel has written to a tape."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from emb2emb_fast.ops import backends, native
from emb2emb_fast.ops.layers import Layer, Linear


class Tape:
    """As csrc/kernels.h's. Every Linear must have a bias, and no two may share a weight."""

    def __init__(self, layers: Sequence[Layer], rows: int) -> None:
        self.linears = [layer for layer in layers if isinstance(layer, Linear)]
        width = sum(native.padded_size(size) for layer in self.linears for size in layer.weight.shape)
        self.numbers = self.linears[0].weight.new_empty(rows, width + backends.extension.row_padding)


def descend(optimizer: torch.optim.Optimizer, tapes: Sequence[Tape], max_norm: float) -> None:
    """One step for each of the optimizer's groups. It keeps the state as torch.optim.AdamW does."""
    for group in optimizer.param_groups:
        members = set(group["params"])
        states = [optimizer.state[weight] for weight in group["params"]]
        for weight, state in zip(group["params"], states, strict=True):
            if not state:
                step = weight.new_zeros(())
                state.update(step=step, exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
            state["step"].numpy()[...] += 1
        own = [_lay_out(tape, optimizer) for tape in tapes if tape.linears[0].weight in members]
        norm = math.sqrt(max(sum(map(_squared_norm, own)), 0))
        (beta1, beta2), steps = group["betas"], float(states[0]["step"])
        settings = {
            "scale": min(max_norm / (norm + 1e-6), 1.0),
            "beta1": beta1,
            "beta2": beta2,
            "step_size": group["lr"] / (1 - beta1**steps),
            "correction": (1 - beta2**steps) ** -0.5,
            "epsilon": group["eps"],
            "decay": 1 - group["lr"] * group["weight_decay"],
        }
        for tape in own:
            native.call("adamw", tape=tape, settings=settings)


def _squared_norm(tape: native.Arguments) -> float:
    squares = tape["numbers"].new_empty(tape["rows"], dtype=torch.float64)
    native.call("gradient_norm", tape=tape, squares=squares)
    return sum(squares.tolist())


def _lay_out(tape: Tape, optimizer: torch.optim.Optimizer) -> native.Arguments:
    def moments(weight: Tensor | None) -> native.Arguments:
        assert weight is not None
        state = optimizer.state[weight]
        return {"value": weight, "mean": state["exp_avg"], "square": state["exp_avg_sq"]}

    linears = [
        {
            "inputs": layer.weight.shape[1],
            "outputs": layer.width,
            "weight": moments(layer.weight),
            "bias": moments(layer.bias),
        }
        for layer in tape.linears
    ]
    rows, stride = tape.numbers.shape
    return {"numbers": tape.numbers, "rows": rows, "stride": stride, "linears": linears}
