"""An autoencoder that binds each token to its place by a rotation, and so soon learns to restore long sentences."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.lstm import new_lstm
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder, TokenConfig
from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.reference.search import State
from emb2emb_fast.text.tokenizer import PAD, Tokenizer

_FASTEST, _SLOWEST = 1.5, 1e-3  # radians a token; saved models depend on both


@dataclass(frozen=True)
class RotaryConfig(TokenConfig):
    kind = "rotary"

    embedding_size: int
    hidden_size: int
    size: int  # of z
    max_tokens: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size % 2:
            raise InputError(f"the latent size must be even, got {self.size}")

    @property
    def latent_size(self) -> int:
        return self.size


class RotaryAutoencoder(TokenAutoencoder):
    """z is the normalised sum of the tokens' vectors, each turned through angles that grow with its place.

    Each pair of coordinates turns at its own rate, as in the rotary positions of Su et al. (2021). The fast pairs say
    where a token stands, and the slow ones are nearly a bag of words. At each step the decoder turns z back by its own
    place, which brings the token that is due into focus.
    """

    config: RotaryConfig
    latent_mean: Tensor
    latent_scale: Tensor

    def __init__(self, config: RotaryConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        width, hidden = config.embedding_size, config.hidden_size
        self.embedding = nn.Embedding(len(tokenizer), width)
        nn.init.normal_(self.embedding.weight, std=0.25)
        self.context = nn.Sequential(nn.Linear(3 * width, hidden), nn.GELU(), nn.Linear(hidden, width))
        self.to_latent = nn.Linear(width, config.size, bias=False)
        self.from_latent = nn.Linear(config.size, width)
        self.decoder = new_lstm(2 * width, hidden)
        self.projection = nn.Linear(hidden, width, bias=False)
        self.output_bias = nn.Parameter(torch.zeros(len(tokenizer)))
        # What is taken from the sum to make z. Training sets both once the weights are final.
        self.register_buffer("latent_mean", torch.zeros(config.size))
        self.register_buffer("latent_scale", torch.ones(()))

    def forward(self, tokens: Tensor) -> Tensor:
        real = (tokens != PAD)[..., None]
        own = self.embedding(tokens) * real
        wide = F.pad(own, (0, 0, 1, 1))
        read = own + self.context(torch.cat([wide[:, :-2], own, wide[:, 2:]], 2))
        total = _turned(self.to_latent(read * real), self._places(tokens)).sum(1)
        return (F.layer_norm(total, [self.latent_size]) - self.latent_mean) / self.latent_scale

    def begin(self, z: Tensor) -> State:
        """The sum, turned back to the next token's place; and the LSTM's two states."""
        empty = z.new_zeros(len(z), self.config.hidden_size)
        return torch.addcmul(self.latent_mean, z, self.latent_scale), empty, empty

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        total, hidden, memory = state
        focus = self.from_latent(total)
        inputs = torch.cat([self.embedding(tokens), focus], 1)
        _, (hidden, memory) = self.decoder(inputs[:, None], (hidden[None], memory[None]))
        return self.projection(hidden[0]) + focus, (_turned(total, total.new_full((), -1)), hidden[0], memory[0])

    def output_layer(self) -> tuple[Tensor, Tensor]:
        return self.embedding.weight, self.output_bias

    def read_forced(self, z: Tensor, previous: Tensor) -> Tensor:
        focus = self.from_latent(_turned(self.begin(z)[0][:, None], -self._places(previous)))
        hidden = self.decoder(torch.cat([self.embedding(previous), focus], 2))[0]
        return self.projection(hidden) + focus

    def _places(self, tokens: Tensor) -> Tensor:
        return torch.arange(tokens.shape[1], device=tokens.device)


def _turned(vectors: Tensor, places: Tensor) -> Tensor:
    """Vectors [..., d] turned to `places`, which broadcasts to [...]. Angles need at least single precision."""
    exact = torch.promote_types(vectors.dtype, torch.float32)
    shares = torch.linspace(0, 1, vectors.shape[-1] // 2, dtype=exact, device=vectors.device)
    angles = places[..., None] * _FASTEST * (_SLOWEST / _FASTEST) ** shares
    pairs = torch.view_as_complex(vectors.to(exact).unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2).to(vectors.dtype)
