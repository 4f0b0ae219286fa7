"""The one training loop: a share of the time budget, a schedule fitted to it, and checkpoints."""

import math
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from emb2emb_fast.ops import backends
from emb2emb_fast.ranks import Ranks
from emb2emb_fast.training.checkpoints import StageProgress, read_checkpoint, restore, write_checkpoint
from emb2emb_fast.training.mapping_loss import FusedMappingStep, MappingLoss
from emb2emb_fast.training.steps import GraphedStep, Step

_WARM_UP, _DECAY = 0.03, 0.6
_CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.03  # of the time, at most: a large model is saved less often
_BAR = "{desc:<16}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"

_Item = TypeVar("_Item")


def learning_rate_factor(progress: float) -> float:
    """Warm up, hold, then fall linearly to zero as `progress` goes from 0 to 1."""
    return max(min(0.05 + progress / _WARM_UP, 1.0, (1 - progress) / _DECAY), 0.0)


def fastest_step(loss: Callable[..., Tensor], rates: Mapping[nn.Module, float], device: torch.device) -> Step:
    """For one process, and inputs that keep their shapes."""
    if backends.is_on("a training step", device):
        return GraphedStep(loss, rates)
    if isinstance(loss, MappingLoss) and FusedMappingStep.serves(loss):
        return FusedMappingStep(loss, rates)
    return Step(loss, rates)


class Run:
    """One training run, made of stages that divide `seconds` among them as `plan` says.

    Time that a stage does not use passes to the later ones. A stage that finds its checkpoint in
    `folder` goes on from there, and the time already spent still counts against the budget. In a job of
    several processes, each takes a part of every batch, and the leader keeps the clock and the checkpoints.
    """

    def __init__(self, seconds: float | None, seed: int, progress: bool, ranks: Ranks | None = None) -> None:
        self.ranks = ranks or Ranks()
        self.seconds, self.seed, self.progress = seconds, seed, progress and self.ranks.leads
        self.folder: Path | None = None
        self._shares: dict[str, float] = {}
        self._origin = time.monotonic()

    def plan(self, shares: Mapping[str, float]) -> None:
        self._shares = dict(shares)

    def clock(self) -> float:
        return time.monotonic() - self._origin

    def count_as_spent(self, seconds: float) -> None:
        """Put the clock forward to where a killed run had it."""
        self._origin = min(self._origin, time.monotonic() - seconds)

    def reseed(self, *keys: object) -> None:
        """Make what follows depend on the seed and `keys` alone, so a resumed run repeats it."""
        seed = zlib.crc32(repr((self.seed, *keys)).encode())
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)

    def allowance(self, name: str) -> float:
        """Begin a stage: its seconds, which are infinite without a budget."""
        fraction = self._shares[name] / sum(self._shares.values())
        del self._shares[name]
        return self.ranks.agree(math.inf if self.seconds is None else max(self.seconds - self.clock(), 1e-3) * fraction)

    def while_time(self, name: str, items: Iterable[_Item]) -> Iterator[_Item]:
        """The first item, and as many more as the stage's share of the time allows."""
        end = self.clock() + self.allowance(name)
        for item in items:
            yield item
            if self.ranks.agree(self.clock() > end):
                return

    def fit(
        self,
        name: str,
        loss: Callable[..., Tensor],
        batches: Callable[[], Sequence[Tensor]],
        epochs: float,
        rates: Mapping[nn.Module, float],
        gather: Callable[[Tensor], Sequence[Tensor]] | None = None,
    ) -> StageProgress:
        """Train the modules in `rates` for `epochs` or for the stage's share of the time, whichever ends first.

        `batches` draws one epoch's row numbers, and `loss` takes one batch of them. With `gather`, it takes
        what that makes of a batch: tensors of unchanging shape, which lets a GPU replay the step as a graph.
        """
        module = nn.ModuleList(rates)
        device = next(module.parameters()).device
        step = fastest_step(loss, rates, device) if gather and self.ranks.count == 1 else Step(loss, rates)
        position = self._resume(name, module, step)
        if not position.finished:
            if self.ranks.count > 1:
                step.share(module)
            self._descend(name, module.train(), step, position, batches, epochs, gather or (lambda rows: [rows]))
            position.finished = True
            step.optimizer.zero_grad()
            step.optimizer.state.clear()
            self._save(name, module, step, position)
        module.eval()
        return position

    def _descend(
        self,
        name: str,
        module: nn.Module,
        step: Step,
        position: StageProgress,
        batches: Callable[[], Sequence[Tensor]],
        epochs: float,
        gather: Callable[[Tensor], Sequence[Tensor]],
    ) -> None:
        self.reseed(name, "epoch", 0)
        epoch, rows, (rank, count) = 0, batches(), (self.ranks.rank, self.ranks.count)
        steps, began, due = epochs * len(rows), self.clock() - position.elapsed, self.clock() + _CHECKPOINT_SECONDS
        initial = min(_progress(position, steps), 1)
        with tqdm(
            desc=name, total=1.0, initial=initial, bar_format=_BAR, disable=not self.progress, mininterval=1
        ) as bar:
            while (done := _progress(position, steps)) < 1:
                if position.step // len(rows) != epoch:
                    epoch = position.step // len(rows)
                    self.reseed(name, "epoch", epoch)
                    rows = batches()
                self.reseed(name, position.step, rank)
                batch = rows[position.step % len(rows)]
                loss = step(gather(batch[..., rank % batch.shape[-1] :: count]), learning_rate_factor(done))

                position.step += 1
                position.elapsed, position.epochs = self.ranks.agree(self.clock() - began), position.step / len(rows)
                if bar.update(done - bar.n):  # only then, since reading the loss waits for a GPU
                    bar.set_postfix_str(f"epoch {position.epochs:.1f}, loss {loss.item():.3f}", refresh=False)
                if (start := self.clock()) > due:
                    self._save(name, module, step, position)
                    due = self.clock() + max(_CHECKPOINT_SECONDS, (self.clock() - start) / _CHECKPOINT_SHARE)
            bar.n = 1.0

    def _save(self, name: str, module: nn.Module, step: Step, position: StageProgress) -> None:
        if self.folder is not None:
            position.run_clock = self.clock()
            write_checkpoint(self.folder / f"{name}.safetensors", module, step.optimizer, position)

    def _resume(self, name: str, module: nn.Module, step: Step) -> StageProgress:
        allowance = self.allowance(name)
        checkpoint = self.ranks.agree(self.folder and read_checkpoint(self.folder / f"{name}.safetensors"))
        if not checkpoint:
            return StageProgress(None if allowance == math.inf else allowance)
        self.count_as_spent(checkpoint[0].run_clock)
        return restore(checkpoint, module, step.optimizer)


def _progress(position: StageProgress, steps: float) -> float:
    return max(position.step / steps, position.elapsed / position.seconds if position.seconds else 0.0)
