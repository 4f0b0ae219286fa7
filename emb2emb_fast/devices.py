"""The device that a user names."""

import torch

from emb2emb_fast.errors import InputError


def usable_device(device: str | torch.device | None) -> torch.device:
    try:
        return torch.empty(0, device=device or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {str(device)!r}: {str(error).splitlines()[0][:120]}") from error
