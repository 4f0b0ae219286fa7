"""The denoising BiLSTM autoencoder, in the paper's form and in one that learns faster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.decoding import without
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder, TokenConfig
from emb2emb_fast.ops.beam_search import beam_search
from emb2emb_fast.ops.greedy_decode import greedy_decode
from emb2emb_fast.ops.lstm_read import lstm_pool
from emb2emb_fast.ops.portable import lstm as portable
from emb2emb_fast.ops.reference import lstm as reference
from emb2emb_fast.ops.reference.beam_search import Blanks
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, LSTMWeights
from emb2emb_fast.ops.reference.search import State
from emb2emb_fast.text.tokenizer import END, PAD, START, UNKNOWN, Tokenizer


@dataclass(frozen=True)
class LSTMConfig(TokenConfig):
    """Sizes of an LSTM autoencoder.

    With `feed_latent`, z joins both directions' states summed over time, is layer-normalised, and
    reaches the decoder at every step. Without it the model is the paper's: z is the mean of both
    directions' last states and only starts the decoder.
    """

    kind = "lstm"

    embedding_size: int
    hidden_size: int
    feed_latent: bool
    max_tokens: int

    @property
    def latent_size(self) -> int:
        return self.hidden_size * (2 if self.feed_latent else 1)


def new_lstm(input_size: int, hidden_size: int) -> nn.LSTM:
    """A one-layer LSTM whose forget gates start open."""
    lstm = nn.LSTM(input_size, hidden_size, batch_first=True)
    nn.init.ones_(lstm.get_parameter("bias_ih_l0")[hidden_size : 2 * hidden_size])
    return lstm


class LSTMAutoencoder(TokenAutoencoder):
    """One layer, which encodes and decodes on the fused kernels."""

    batch_size = 4096
    config: LSTMConfig
    latent_mean: Tensor
    latent_scale: Tensor

    def __init__(self, config: LSTMConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config, tokenizer)
        width, hidden = config.embedding_size, config.hidden_size
        self.embedding = nn.Embedding(len(tokenizer), width)
        nn.init.normal_(self.embedding.weight, std=0.25)
        self.left_to_right = new_lstm(width, hidden)
        self.right_to_left = new_lstm(width, hidden)
        self.decoder = new_lstm(width, hidden)
        self.output_bias = nn.Parameter(torch.zeros(len(tokenizer)))
        # What is taken from the pooled states to make z. Training sets both once the weights are final.
        self.register_buffer("latent_mean", torch.zeros(config.latent_size))
        self.register_buffer("latent_scale", torch.ones(()))
        if config.feed_latent:
            self.from_latent = nn.Linear(config.latent_size, 6 * hidden + width)
            self.projection = nn.Linear(hidden, width, bias=False)
        else:
            self.output = nn.Linear(hidden, len(tokenizer), bias=False)

    @torch.no_grad()
    def encode_tokens(self, tokens: Tensor) -> Tensor:
        """Encode padded tokens [B, T] on the inference kernels."""
        tokens = tokens.to(self.device)
        lengths = (tokens != PAD).sum(1)
        return self._latent(
            lstm_pool(LSTMWeights.of(lstm, self.embedding), inputs, lengths, self.config.feed_latent)
            for lstm, inputs in self._directions(tokens, lengths)
        )

    @torch.no_grad()
    def decode_tokens(self, z: Tensor, beam: int = 1, banned: Sequence[int] = ()) -> tuple[Tensor, Tensor]:
        weights, state = self.decoder_weights(), self.first_state(z.to(self.output_bias))
        weights = weights._replace(bias=without(weights.bias, banned))
        if beam == 1:
            return greedy_decode(weights, state, START, END, self.config.max_tokens)
        zeros = torch.zeros(len(z), dtype=torch.int64, device=self.device)
        choices = torch.arange(UNKNOWN, len(self.tokenizer), device=self.device)
        whole_text = Blanks(zeros[:, None], zeros, zeros + END, choices)
        found = beam_search(weights, state, whole_text, START, self.config.max_tokens, beam)
        return found.tokens[:, 0], found.lengths[:, 0]

    def decoder_weights(self) -> DecoderWeights:
        lstm = LSTMWeights.of(self.decoder, self.embedding)
        if self.config.feed_latent:
            return DecoderWeights(lstm, self.projection.weight, self.embedding.weight, self.output_bias)
        return DecoderWeights(lstm, None, self.output.weight, self.output_bias)

    def first_state(self, z: Tensor) -> DecoderState:
        z = torch.addcmul(self.latent_mean, z, self.latent_scale)
        if not self.config.feed_latent:
            return DecoderState(z, torch.zeros_like(z), None, None)
        size = self.config.hidden_size
        hidden, *rest = self.from_latent(z).split([size, size, 4 * size, self.config.embedding_size], 1)
        return DecoderState(hidden.tanh(), *rest)

    def forward(self, tokens: Tensor) -> Tensor:
        """Encode padded tokens [B, T] with gradients, for training."""
        lengths = (tokens != PAD).sum(1)
        return self._latent(
            reference.pool_states(lstm(self.embedding(inputs))[0], lengths, self.config.feed_latent)
            for lstm, inputs in self._directions(tokens, lengths)
        )

    def begin(self, z: Tensor) -> State:
        return tuple(part for part in self.first_state(z) if part is not None)

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        weights = self.decoder_weights()
        after = reference.decoder_step(weights, DecoderState._make((*state, None, None)[:4]), tokens)
        return reference.decoder_features(weights, after), (after.hidden, after.memory, *state[2:])

    def output_layer(self) -> tuple[Tensor, Tensor]:
        return self.decoder_weights()[2:]

    def read_forced(self, z: Tensor, previous: Tensor) -> Tensor:
        weights, state = self.decoder_weights(), self.first_state(z)
        hidden = self._read_by_cudnn(z, state, previous) if z.is_cuda else self._read_by_steps(state, previous)
        term = None if state.feature_term is None else state.feature_term[:, None]
        return reference.decoder_features(weights, state._replace(hidden=hidden, feature_term=term))

    def _read_by_steps(self, state: DecoderState, previous: Tensor) -> Tensor:
        """The fewest operations: each distinct token's share of the gates, and z's, is computed once."""
        weights, states = self.decoder_weights(), []
        distinct, index = previous.unique(return_inverse=True)
        for inputs in F.embedding(index.t(), weights.lstm.inputs(distinct)).unbind(0):
            state = reference.advance(weights, state, inputs)
            states.append(state.hidden)
        return torch.stack(states, 1)

    def _read_by_cudnn(self, z: Tensor, state: DecoderState, previous: Tensor) -> Tensor:
        """The fewest launches: one call of torch's LSTM, which reads z beside each token."""
        lstm, inputs, size = self.decoder_weights().lstm, self.embedding(previous), self.config.hidden_size
        weight, bias = lstm.weight_ih, lstm.bias_ih
        if self.config.feed_latent:
            pooled = torch.addcmul(self.latent_mean, z, self.latent_scale)
            inputs = torch.cat([inputs, pooled[:, None].expand(-1, inputs.shape[1], -1)], 2)
            weight = torch.cat([weight, self.from_latent.weight[2 * size : 6 * size]], 1)
            bias = bias + self.from_latent.bias[2 * size : 6 * size]
        return portable.run(inputs, (state.hidden, state.memory), [weight, lstm.weight_hh, bias, lstm.bias_hh])

    def _directions(self, tokens: Tensor, lengths: Tensor) -> list[tuple[nn.LSTM, Tensor]]:
        backwards = lengths[:, None] - 1 - torch.arange(tokens.shape[1], device=tokens.device)
        return [(self.left_to_right, tokens), (self.right_to_left, tokens.gather(1, backwards.clamp(min=0)))]

    def _latent(self, directions: Iterable[Tensor]) -> Tensor:
        first, second = directions
        if self.config.feed_latent:
            pooled = F.layer_norm(torch.cat([first, second], 1), [self.latent_size])
        else:
            pooled = (first + second) / 2
        return (pooled - self.latent_mean) / self.latent_scale
