"""A frozen Transformer's two stacks, over ragged rows.

`transformers` keeps all rows of a batch at one position. Here each has its own, so that one pass can verify a different
stretch of each row's copy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.autoencoders.denoiser.ragged import Ragged

Function = Callable[[Tensor], Tensor]


class Layer(NamedTuple):
    products: Mapping[str, Function]  # qkv, out, up and down; in a decoder also cross_q, cross_kv and cross_out
    norms: Mapping[str, Function]  # self and feed_forward; in a decoder also cross
    activation: Function


class Memory(NamedTuple):
    """What a decoder reads of the latent."""

    keys_and_values: list[Tensor]  # [B, S, 2 * inner] for each layer
    mask: Tensor  # [B, S]

    def select(self, rows: Tensor) -> "Memory":
        return Memory([own[rows] for own in self.keys_and_values], self.mask[rows])


@dataclass(frozen=True)
class Stack:
    embed: Callable[[Tensor, Tensor], Tensor]  # tokens [N] and their positions [N], to [N, d]
    layers: list[Layer]
    finish: Function
    heads: int
    scale: float  # of the attention's logits
    norms_first: bool
    relative_bias: Function | None = None  # from a key's position less its query's [...], to [..., heads]

    def encode(self, tokens: Tensor, layout: Ragged) -> Tensor:
        """Packed tokens [N] to their states [N, d]."""
        positions = torch.arange(layout.mask.shape[1], device=tokens.device)
        bias = self._bias(positions - positions[None, :, None], layout.mask[:, None])
        x = self.embed(tokens, layout.columns)
        for layer in self.layers:
            x = self._attend_to_self(layer, x, layout, bias, layout.pad)
            x = self._feed_forward(layer, x)
        return self.finish(x)

    def memory(self, z: Tensor, layout: Ragged) -> Memory:
        """Of packed latents [N, d]."""
        return Memory([layout.pad(layer.products["cross_kv"](z)) for layer in self.layers], layout.mask)

    def decode(
        self, tokens: Tensor, layout: Ragged, memory: Memory, past: tuple[list[Tensor], Tensor] | None = None
    ) -> Tensor:
        """Packed tokens [N] to the states [N, d] that predict each one's successor.

        `past` is each layer's cache [B, room, 2 * inner], which is written to, and the position [B] of each row's first
        token. Whatever a cache holds from there on is ignored, so a refused draft needs no undoing.
        """
        caches, starts = past or (None, tokens.new_zeros(len(layout.lengths)))
        queries = starts[:, None] + torch.arange(layout.mask.shape[1], device=tokens.device)
        positions = layout.pack(queries)
        seen = int(positions.max()) + 1 if caches else layout.mask.shape[1]
        distances = torch.arange(seen, device=tokens.device) - queries[:, :, None]
        bias = self._bias(distances, distances <= 0)

        x = self.embed(tokens, positions)
        for number, layer in enumerate(self.layers):

            def remembered(new: Tensor, number: int = number) -> Tensor:
                if caches is None:
                    return layout.pad(new)
                caches[number][layout.rows, positions] = new
                return caches[number][:, :seen]

            x = self._attend_to_self(layer, x, layout, bias, remembered)
            x = self._attend_to_memory(layer, x, layout, memory.keys_and_values[number], memory.mask)
            x = self._feed_forward(layer, x)
        return self.finish(x)

    def _bias(self, distances: Tensor, visible: Tensor) -> Tensor:
        """Both broadcast to [B, T, S]. The result is added to the logits [B, heads, T, S]."""
        hidden = torch.where(visible, 0.0, -torch.inf)[:, None]
        return hidden if self.relative_bias is None else hidden + self.relative_bias(distances).permute(0, 3, 1, 2)

    def _attend_to_self(self, layer: Layer, x: Tensor, layout: Ragged, bias: Tensor, padded: Function) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            all_three = layer.products["qkv"](x)
            queries, keys_and_values = all_three.tensor_split([all_three.shape[1] // 3], 1)
            return layer.products["out"](self._attention(queries, layout, padded(keys_and_values), bias))

        return self._residual(x, attend, layer.norms["self"])

    def _attend_to_memory(self, layer: Layer, x: Tensor, layout: Ragged, memory: Tensor, mask: Tensor) -> Tensor:
        def attend(x: Tensor) -> Tensor:
            queries = layer.products["cross_q"](x)
            return layer.products["cross_out"](self._attention(queries, layout, memory, mask[:, None, None]))

        return self._residual(x, attend, layer.norms["cross"])

    def _feed_forward(self, layer: Layer, x: Tensor) -> Tensor:
        up, down = layer.products["up"], layer.products["down"]
        return self._residual(x, lambda x: down(layer.activation(up(x))), layer.norms["feed_forward"])

    def _residual(self, x: Tensor, block: Function, norm: Function) -> Tensor:
        return x + block(norm(x)) if self.norms_first else norm(x + block(x))

    def _attention(self, queries: Tensor, layout: Ragged, keys_and_values: Tensor, mask: Tensor) -> Tensor:
        """Packed queries [N, inner] over [B, S, 2 * inner], to [N, inner]."""
        by_head = layout.pad(queries).unflatten(2, (self.heads, -1)).transpose(1, 2)
        keys, values = keys_and_values.unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(by_head, keys, values, mask, scale=self.scale)
        return layout.pack(mixed.transpose(1, 2).flatten(2))
