"""Keeping a run's random numbers apart from its caller's."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch


@contextmanager
def own_random_state(device: torch.device) -> Iterator[None]:
    """Restore every generator that a run seeds. That is the current GPU's too, so `device` is made current."""
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
        with torch.random.fork_rng(gpus, device_type="cuda"):
            yield
