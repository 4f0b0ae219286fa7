"""Saving what the authors' modules leave out, while their own state dicts still load."""

from typing import Any

from torch import Tensor, nn


class SavesMore(nn.Module):
    def _extras(self) -> dict[str, Tensor]:
        """Tensors that join the state dict, and are overwritten in place by one that has them."""
        raise NotImplementedError

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination.update({prefix + name: tensor.detach() for name, tensor in self._extras().items()})

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *rest: Any) -> None:
        for name, tensor in self._extras().items():
            if prefix + name in state_dict:
                tensor.detach().copy_(state_dict.pop(prefix + name))
        super()._load_from_state_dict(state_dict, prefix, *rest)
