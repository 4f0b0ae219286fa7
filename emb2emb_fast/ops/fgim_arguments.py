"""What both of FGIM's CPU kernels take."""

from functools import lru_cache

import torch

from emb2emb_fast.ops import native
from emb2emb_fast.ops.reference.fgim import Found, Problem


@lru_cache(maxsize=64)
def _as_tensor(weights: tuple[float, ...]) -> torch.Tensor:
    return torch.tensor(weights, dtype=torch.float64, device="cpu")


def search_arguments(problem: Problem, margin: float, found: Found) -> native.Arguments:
    """As csrc/kernels.h's Search."""
    z, settings = native.plain(problem.z), problem.settings
    return {
        **settings._asdict(),
        **found._asdict(),
        "rows": z.shape[0],
        "dim": z.shape[1],
        "z": z,
        "source": z if problem.source is problem.z else native.plain(problem.source),
        "target": problem.goal.target.contiguous(),
        "weights": _as_tensor(settings.weights),
        "weight_count": len(settings.weights),
        "margin": margin,
    }
