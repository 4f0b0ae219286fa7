"""The processes of a `torchrun` job, or the one process of an ordinary run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed as dist

from emb2emb_fast.errors import InputError

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes files and shows progress."""
        return self.rank == 0

    def agree(self, value: _Value) -> _Value:
        """The leader's value, in every process."""
        box = [value]
        if self.count > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def gather(self, value: Any) -> list[Any]:
        """Every process's value for the leader, in order of rank, and nothing for the others."""
        values = [value] * self.count if self.leads else []
        if self.count > 1:
            dist.gather_object(value, values if self.leads else None)
        return values


def own_device(device: str | torch.device | None) -> str | torch.device | None:
    """In a torchrun job, "cuda" with no number means each process's own GPU."""
    if str(device) != "cuda" or "LOCAL_RANK" not in os.environ:
        return device
    visible = max(torch.cuda.device_count(), 1)  # a scheduler may show each process only its own
    return f"cuda:{int(os.environ['LOCAL_RANK']) % visible}"


@contextmanager
def joined(distributed: bool, device: torch.device) -> Iterator[Ranks]:
    """Join the job's process group, or use the one that the caller has made."""
    if not distributed:
        yield Ranks()
        return
    own = not dist.is_initialized()
    if own:
        if "WORLD_SIZE" not in os.environ:
            raise InputError("a distributed run must be started by torchrun")
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(dist.get_rank(), dist.get_world_size())
    finally:
        if own:
            dist.destroy_process_group()
