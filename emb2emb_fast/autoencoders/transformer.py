"""Wang et al.'s Transformer autoencoder, whose z is a sum of sigmoids over the encoder's outputs."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.tokens import TokenAutoencoder, TokenConfig
from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.reference.search import State
from emb2emb_fast.text.tokenizer import PAD, Tokenizer


@dataclass(frozen=True)
class TransformerConfig(TokenConfig):
    kind = "transformer"

    width: int
    layers: int
    heads: int
    feed_forward: int
    gru: bool  # the paper describes one before the sum; its code has none
    max_tokens: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % (2 * self.heads):
            raise InputError(f"the Transformer's latent size must be a multiple of {2 * self.heads}, got {self.width}")

    @property
    def latent_size(self) -> int:
        return self.width


class _Layer(nn.Module):
    """Self-attention and a feed-forward network, each after a layer norm."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads, width = config.heads, config.width
        self.attention_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.attention_out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, config.feed_forward), nn.ReLU(), nn.Linear(config.feed_forward, width)
        )

    def forward(
        self, x: Tensor, visible: Tensor | None = None, cache: Tensor | None = None, latent: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`cache` [B, 2, heads, T, size] holds earlier keys and values, and comes back with the new ones.

        Attention is causal unless `visible` says what may be seen.
        """
        parts = self.attention_in(x).unflatten(2, (3, self.heads, -1)).permute(0, 2, 3, 1, 4)
        known = parts[:, 1:] if cache is None else torch.cat([cache, parts[:, 1:]], 3)
        causal = visible is None and cache is None
        mixed = F.scaled_dot_product_attention(parts[:, 0], known[:, 0], known[:, 1], visible, is_causal=causal)
        x = x + self.attention_out(mixed.transpose(1, 2).flatten(2))
        if latent is not None:
            x = x + latent[:, None]
        return x + self.feed_forward(x), known


class TransformerAutoencoder(TokenAutoencoder):
    """Attention to a memory of one vector gives that vector all the weight, so the decoder's cross-attention
    is one linear map of z for each layer. It reads z through a layer norm, since a sum of sigmoids is
    mostly a measure of the text's length.
    """

    config: TransformerConfig

    def __init__(self, config: TransformerConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        width = config.width
        self.embedding = nn.Embedding(len(tokenizer), width)
        nn.init.normal_(self.embedding.weight, std=width**-0.5)
        self.encoder = nn.ModuleList(_Layer(config) for _ in range(config.layers))
        self.encoder_norm = nn.LayerNorm(width)
        self.gru = nn.GRU(width, width, batch_first=True) if config.gru else None
        self.from_latent = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, config.layers * width))
        self.decoder = nn.ModuleList(_Layer(config) for _ in range(config.layers))
        self.decoder_norm = nn.LayerNorm(width)
        self.output_bias = nn.Parameter(torch.zeros(len(tokenizer)))

    def forward(self, tokens: Tensor) -> Tensor:
        real, x = tokens != PAD, self._embed(tokens)
        for layer in self.encoder:
            x = layer(x, real[:, None, None])[0]
        x = self.encoder_norm(x)
        if self.gru is not None:
            x = self.gru(x + self._positions(0, x.shape[1]))[0]
        return (x.sigmoid() * real[..., None]).sum(1)

    def begin(self, z: Tensor) -> State:
        """Each layer's share of z, then each layer's cache."""
        latent = self.from_latent(z).unflatten(1, (self.config.layers, -1))
        empty = latent.new_empty(len(z), 2, self.config.heads, 0, self.config.width // self.config.heads)
        return latent, *[empty] * self.config.layers

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        latent, *caches = state
        x = self._embed(tokens[:, None], caches[0].shape[3])
        for number, layer in enumerate(self.decoder):
            x, caches[number] = layer(x, cache=caches[number], latent=latent[:, number])
        return self.decoder_norm(x[:, 0]), (latent, *caches)

    def output_layer(self) -> tuple[Tensor, Tensor]:
        return self.embedding.weight, self.output_bias

    def read_forced(self, z: Tensor, previous: Tensor) -> Tensor:
        x = self._embed(previous)
        for layer, latent in zip(self.decoder, self.begin(z)[0].unbind(1), strict=True):
            x = layer(x, latent=latent)[0]
        return self.decoder_norm(x)

    def _embed(self, tokens: Tensor, first: int = 0) -> Tensor:
        return self.embedding(tokens) * self.config.width**0.5 + self._positions(first, tokens.shape[1])

    def _positions(self, first: int, count: int) -> Tensor:
        half = self.config.width // 2
        rates = 10_000 ** (-torch.arange(half, device=self.device) / half)
        angles = torch.arange(first, first + count, device=self.device)[:, None] * rates
        return torch.cat([angles.sin(), angles.cos()], 1).to(self.output_bias.dtype)
