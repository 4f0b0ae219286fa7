"""The one training loop: a share of the time budget, a schedule fitted to it, and checkpoints."""

import json
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn
from tqdm import tqdm

from emb2emb_fast.text.files import atomic_write

_WARM_UP, _DECAY = 0.03, 0.6
_CHECKPOINT_SECONDS = 10.0


def learning_rate_factor(progress: float) -> float:
    """Warm up, hold, then fall linearly to zero as `progress` goes from 0 to 1."""
    return max(min(0.05 + progress / _WARM_UP, 1.0, (1 - progress) / _DECAY), 0.0)


@dataclass
class _Position:
    """How far a stage has come."""

    seconds: float | None  # its allowance
    elapsed: float = 0.0
    step: int = 0
    finished: bool = False
    run_clock: float = 0.0


class Run:
    """One training run, made of stages that divide `seconds` among them as `plan` says.

    Time that a stage does not use passes to the later ones. A stage that finds its checkpoint in
    `folder` goes on from there, and the time already spent still counts against the budget.
    """

    def __init__(self, seconds: float | None, seed: int, progress: bool) -> None:
        self.seconds, self.seed, self.progress = seconds, seed, progress
        self.folder: Path | None = None
        self._shares: dict[str, float] = {}
        self._origin = time.monotonic()

    def plan(self, shares: Mapping[str, float]) -> None:
        self._shares = dict(shares)

    def clock(self) -> float:
        return time.monotonic() - self._origin

    def reseed(self, *keys: object) -> None:
        """Make what follows depend on the seed and `keys` alone, so a resumed run repeats it."""
        torch.manual_seed(zlib.crc32(repr((self.seed, *keys)).encode()))

    def fit(
        self,
        name: str,
        module: nn.Module,
        loss: Callable[[Tensor], Tensor],
        batches: Callable[[], Sequence[Tensor]],
        epochs: float,
        learning_rates: Mapping[nn.Module, float],
    ) -> None:
        """Train `module` for `epochs` or for the stage's share of the time, whichever ends first.

        `batches` draws one epoch's row numbers, and `loss` takes one batch of them.
        """
        groups = [
            {"params": list(part.parameters()), "lr": rate, "peak": rate} for part, rate in learning_rates.items()
        ]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
        allowance = self._allowance(name)
        position = self._restore(name, module, optimizer) or _Position(allowance)
        if position.finished:
            module.eval()
            return

        module.train()
        self.reseed(name, "epoch", 0)
        epoch, rows = 0, batches()
        per_epoch = len(rows)
        began, saved, smoothed = self.clock() - position.elapsed, self.clock(), None
        bar_format = "{desc:<16}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        with tqdm(
            desc=name,
            total=1.0,
            initial=min(_progress(position, epochs * per_epoch), 1),
            bar_format=bar_format,
            disable=not self.progress,
            mininterval=1,
        ) as bar:
            while (done := _progress(position, epochs * per_epoch)) < 1:
                if position.step // per_epoch != epoch:
                    epoch = position.step // per_epoch
                    self.reseed(name, "epoch", epoch)
                    rows = batches()
                self.reseed(name, position.step)
                value = loss(rows[position.step % len(rows)])
                _descend(value, optimizer, learning_rate_factor(done))

                position.step += 1
                position.elapsed = self.clock() - began
                smoothed = value.item() if smoothed is None else 0.98 * smoothed + 0.02 * value.item()
                bar.set_postfix_str(f"epoch {position.step / per_epoch:.1f}, loss {smoothed:.3f}", refresh=False)
                bar.update(done - bar.n)
                if self.clock() - saved > _CHECKPOINT_SECONDS:
                    self._save(name, module, optimizer, position)
                    saved = self.clock()
            bar.n = 1.0
        position.finished = True
        optimizer.zero_grad()
        optimizer.state.clear()
        self._save(name, module.eval(), optimizer, position)

    def _allowance(self, name: str) -> float | None:
        fraction = self._shares[name] / sum(self._shares.values())
        del self._shares[name]
        return None if self.seconds is None else max(self.seconds - self.clock(), 1e-3) * fraction

    def _save(self, name: str, module: nn.Module, optimizer: torch.optim.Optimizer, position: _Position) -> None:
        if self.folder is None:
            return
        tensors = {f"module.{key}": value for key, value in module.state_dict().items()}
        for number, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{number}.{key}": value for key, value in state.items()}
        position.run_clock = self.clock()
        tensors = {key: value.cpu().contiguous() for key, value in tensors.items()}
        with atomic_write(self.folder / f"{name}.safetensors") as file:
            file.write(safetensors.torch.save(tensors, {"position": json.dumps(asdict(position))}))

    def _restore(self, name: str, module: nn.Module, optimizer: torch.optim.Optimizer) -> _Position | None:
        if self.folder is None or not (path := self.folder / f"{name}.safetensors").exists():
            return None
        weights: dict[str, Tensor] = {}
        moments: dict[int, dict[str, Tensor]] = {}
        with safetensors.safe_open(path, "pt") as file:
            position = _Position(**json.loads(file.metadata()["position"]))
            for key in file.keys():  # noqa: SIM118 (not a dict)
                owner, rest = key.split(".", 1)
                if owner == "module":
                    weights[rest] = file.get_tensor(key)
                else:
                    number, field = rest.split(".")
                    moments.setdefault(int(number), {})[field] = file.get_tensor(key)
        module.load_state_dict(weights)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        self._origin = min(self._origin, time.monotonic() - position.run_clock)
        return position


def _progress(position: _Position, steps: float) -> float:
    return max(position.step / steps, position.elapsed / position.seconds if position.seconds else 0.0)


def _descend(loss: Tensor, optimizer: torch.optim.Optimizer, rate_factor: float) -> None:
    optimizer.zero_grad()
    loss.backward()
    for group in optimizer.param_groups:
        group["lr"] = group["peak"] * rate_factor
        nn.utils.clip_grad_norm_(group["params"], 1.0)
    optimizer.step()
