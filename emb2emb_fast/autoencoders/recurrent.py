"""Mai et al.'s autoencoder with LSTM or GRU cells and any number of layers, in plain PyTorch."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from emb2emb_fast.autoencoders.tokens import TokenAutoencoder, TokenConfig
from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.reference.search import State
from emb2emb_fast.text.tokenizer import PAD, Tokenizer

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU}


@dataclass(frozen=True)
class RecurrentConfig(TokenConfig):
    kind = "recurrent"

    cell: str
    layers: int
    embedding_size: int
    hidden_size: int
    max_tokens: int

    def __post_init__(self) -> None:
        if self.cell not in CELLS:
            raise InputError(f"unknown cell {self.cell!r}; choose from {', '.join(CELLS)}")
        super().__post_init__()

    @property
    def latent_size(self) -> int:
        return self.hidden_size


class RecurrentNetwork(nn.Module):
    """z is the mean of the encoder's last states over layers and directions. It starts every decoder layer."""

    def __init__(self, config: RecurrentConfig, vocabulary: int, tied: bool = True) -> None:
        super().__init__()
        sizes = config.embedding_size, config.hidden_size, config.layers
        self.embedding = nn.Embedding(vocabulary, config.embedding_size)
        self.decoder_embedding = None if tied else nn.Embedding(vocabulary, config.embedding_size)
        self.encoder = CELLS[config.cell](*sizes, batch_first=True, bidirectional=True)
        self.decoder = CELLS[config.cell](*sizes, batch_first=True)
        self.out = nn.Linear(config.hidden_size, vocabulary)

    def forward(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(self.embedding(tokens), lengths.cpu(), batch_first=True, enforce_sorted=False)
        last = self.encoder(packed)[1]
        return (last[0] if isinstance(last, tuple) else last).mean(0)

    def begin(self, z: Tensor) -> State:
        hidden = z[:, None].expand(-1, self.decoder.num_layers, -1)
        return (hidden, torch.zeros_like(hidden)) if isinstance(self.decoder, nn.LSTM) else (hidden,)

    def read(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """The top layer's states [B, T, H] over tokens [B, T], and the state after them."""
        by_layer = tuple(part.transpose(0, 1).contiguous() for part in state)
        inputs = (self.decoder_embedding or self.embedding)(tokens)
        outputs, after = self.decoder(inputs, by_layer if len(state) == 2 else by_layer[0])
        return outputs, tuple(part.transpose(0, 1) for part in (after if len(state) == 2 else (after,)))

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        outputs, state = self.read(state, tokens[:, None])
        return outputs[:, 0], state

    def output_layer(self) -> tuple[Tensor, Tensor]:
        return self.out.weight, self.out.bias


class RecurrentAutoencoder(TokenAutoencoder):
    def __init__(self, config: RecurrentConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        self.network = RecurrentNetwork(config, len(tokenizer))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.network(tokens, (tokens != PAD).sum(1))

    def begin(self, z: Tensor) -> State:
        return self.network.begin(z)

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        return self.network.step(state, tokens)

    def output_layer(self) -> tuple[Tensor, Tensor]:
        return self.network.output_layer()

    def read_forced(self, z: Tensor, previous: Tensor) -> Tensor:
        return self.network.read(self.begin(z), previous)[0]
