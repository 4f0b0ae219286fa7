"""The denoising BiLSTM autoencoder, in the paper's form and in one that learns faster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.beam_search import beam_search
from emb2emb_fast.ops.checks import check_floating, check_shape
from emb2emb_fast.ops.greedy_decode import greedy_decode
from emb2emb_fast.ops.lstm_read import lstm_pool
from emb2emb_fast.ops.reference import lstm as reference
from emb2emb_fast.ops.reference.beam_search import Blanks
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, LSTMWeights
from emb2emb_fast.text.batching import pad, previous_tokens, unpad
from emb2emb_fast.text.limits import check_texts
from emb2emb_fast.text.tokenizer import END, PAD, START, UNKNOWN, Tokenizer

_BATCH = 4096


@dataclass(frozen=True)
class LSTMConfig:
    """Sizes of an LSTM autoencoder.

    With `feed_latent`, z joins both directions' states summed over time, is layer-normalised, and
    reaches the decoder at every step. Without it the model is the paper's: z is the mean of both
    directions' last states and only starts the decoder.
    """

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


class LSTMAutoencoder(nn.Module):
    """Text to one vector and back. It reads any spelling, and writes lower-cased words between spaces."""

    latent_mean: Tensor
    latent_scale: Tensor

    def __init__(self, config: LSTMConfig, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.config, self.tokenizer = config, tokenizer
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

    @property
    def latent_size(self) -> int:
        return self.config.latent_size

    @property
    def device(self) -> torch.device:
        return self.output_bias.device

    def encode(self, texts: Sequence[str]) -> Tensor:
        """One vector [B, d] for each text, without gradients."""
        rows = [self.tokenizer.encode(text) for text in check_texts(texts)]
        for number, row in enumerate(rows):
            if len(row) > self.config.max_tokens:
                raise InputError(
                    f"text {number} has {len(row):,} tokens, but one vector holds at most {self.config.max_tokens}"
                )
        return torch.cat([self.encode_tokens(pad(rows[at : at + _BATCH])) for at in range(0, len(rows) or 1, _BATCH)])

    def decode(self, z: Any, beam: int = 1) -> list[str]:
        """The text of each vector: greedy, or by a beam search if `beam` is more than 1."""
        z = torch.as_tensor(z)
        check_floating("z", z)
        check_shape("z", z, "rows", self.latent_size)
        return [
            self.tokenizer.decode(row) for part in z.split(_BATCH) for row in unpad(*self.decode_tokens(part, beam))
        ]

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
    def decode_tokens(self, z: Tensor, beam: int = 1) -> tuple[Tensor, Tensor]:
        weights, state = self.decoder_weights(), self.first_state(z.to(self.output_bias))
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

    def features(self, z: Tensor, tokens: Tensor, teacher_forcing: float = 1.0) -> Tensor:
        """What the output layer sees [B, T, E] as it predicts each of `tokens`, for training.

        At each step the decoder reads the true token with the chance `teacher_forcing`, and else its own guess.
        """
        weights, state = self.decoder_weights(), self.first_state(z)
        distinct, index = previous_tokens(tokens).unique(return_inverse=True)
        states: list[Tensor] = []
        for inputs in F.embedding(index.t(), weights.lstm.inputs(distinct)).unbind(0):
            if states and teacher_forcing < 1 and torch.rand(()) >= teacher_forcing:
                with torch.no_grad():
                    guesses = reference.decoder_logits(weights, state).argmax(1)
                inputs = weights.lstm.inputs(guesses)
            state = reference.advance(weights, state, inputs)
            states.append(state.hidden)
        term = None if state.feature_term is None else state.feature_term[:, None]
        return reference.decoder_features(weights, state._replace(hidden=torch.stack(states, 1), feature_term=term))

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
