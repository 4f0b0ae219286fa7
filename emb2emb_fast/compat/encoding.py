"""In place of `emb2emb.encoding`: the base classes of a user's encoder and decoder."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Encoder(nn.Module):
    """With `config["use_lookup"]`, a frozen encoder encodes each text only once."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.use_lookup = config["use_lookup"]
        self.lookup_table: dict[str, Tensor] = {}

    def encode(self, S_list: Sequence[str]) -> Any:
        """One vector for each text, in a list or as a tensor's rows."""
        raise NotImplementedError(f"{type(self).__name__} must define encode")

    def lookup(self, S_batch: Sequence[str]) -> tuple[list[tuple[int, Tensor]], list[tuple[int, str]]]:
        """The known vectors and the other texts, each with its place in the batch."""
        table = self.lookup_table if self.use_lookup else {}
        known = [(place, table[text]) for place, text in enumerate(S_batch) if text in table]
        return known, [(place, text) for place, text in enumerate(S_batch) if text not in table]

    def forward(self, S_batch: Sequence[str]) -> Tensor:
        if learning := any(weight.requires_grad for weight in self.parameters()):
            self.lookup_table.clear()
        known, new = self.lookup(S_batch)
        vectors = dict(known)
        encoded = self.encode(tuple(text for _, text in new)) if new else ()
        for (place, text), vector in zip(new, encoded, strict=True):
            vectors[place] = vector.flatten()
            if self.use_lookup and not learning:
                self.lookup_table[text] = vectors[place].detach()
        return torch.stack([vectors[place] for place in range(len(S_batch))])


class Decoder(nn.Module):
    """Gives what `predict` does in training, and texts in eval mode."""

    def predict(self, S_batch: Tensor, target_batch: Sequence[str] | None = None) -> Any:
        """With targets, the logits and the target ids. Without, whatever `prediction_to_text` reads."""
        raise NotImplementedError(f"{type(self).__name__} must define predict")

    def prediction_to_text(self, predictions: Any) -> list[str]:
        raise NotImplementedError(f"{type(self).__name__} must define prediction_to_text")

    def forward(self, embeddings: Tensor, target_batch: Sequence[str] | None = None) -> Any:
        if self.training:
            return self.predict(embeddings, target_batch=target_batch)
        return self.prediction_to_text(self.predict(embeddings, target_batch=None))
