"""What both of FGIM's CPU kernels take."""

import torch

from emb2emb_fast.ops import native
from emb2emb_fast.ops.reference.fgim import Found, Problem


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
        "weights": torch.tensor(settings.weights, dtype=torch.float64, device="cpu"),
        "weight_count": len(settings.weights),
        "margin": margin,
    }
