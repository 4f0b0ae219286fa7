"""Autoencoders on this library's tokenizer, which its training loop can train from scratch."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders import decoding
from emb2emb_fast.autoencoders.base import AutoencoderConfig, AutoencoderModule
from emb2emb_fast.ops.reference.search import State
from emb2emb_fast.text.batching import pad, previous_tokens, unpad
from emb2emb_fast.text.tokenizer import END, START, Tokenizer


class TokenConfig(AutoencoderConfig):
    max_tokens: int


class TokenAutoencoder(AutoencoderModule):
    """Reads any spelling, and writes lower-cased words between spaces.

    A subclass gives `forward`, from padded tokens [B, T] to z with gradients, and the methods of a `Stepper`.
    """

    config: TokenConfig

    def __init__(self, config: TokenConfig, tokenizer: Tokenizer) -> None:
        super().__init__(config)
        self.tokenizer = tokenizer

    def begin(self, z: Tensor) -> State:
        raise NotImplementedError

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        raise NotImplementedError

    def output_layer(self) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def token_embedding(self) -> nn.Embedding:
        """The encoder's, which the decoder may share."""
        return next(part for part in self.modules() if isinstance(part, nn.Embedding))

    def read_forced(self, z: Tensor, previous: Tensor) -> Tensor:
        """The features [B, T, E] of `step` over all of `previous` at once."""
        raise NotImplementedError

    @torch.no_grad()
    def encode_tokens(self, tokens: Tensor) -> Tensor:
        return self(tokens.to(self.device))

    @torch.no_grad()
    def decode_tokens(self, z: Tensor, beam: int = 1, banned: Sequence[int] = ()) -> tuple[Tensor, Tensor]:
        """Each vector's tokens [B, max_tokens], none of them `banned`, and how many there are."""
        z = z.to(self.output_layer()[1])
        return decoding.decode(self, z, START, END, self.config.max_tokens, beam, banned)

    def features(self, z: Tensor, tokens: Tensor, teacher_forcing: float = 1.0) -> Tensor:
        """What the output layer sees [B, T, E] as it predicts each of `tokens`.

        At each step the decoder reads the true token with the chance `teacher_forcing`, and else its own guess.
        """
        if teacher_forcing == 1:
            return self.read_forced(z, previous_tokens(tokens))
        state = self.begin(z)
        steps: list[Tensor] = []
        for previous in previous_tokens(tokens).unbind(1):
            if steps and torch.rand(()) >= teacher_forcing:
                with torch.no_grad():
                    previous = F.linear(steps[-1], *self.output_layer()).argmax(1)
            features, state = self.step(state, previous)
            steps.append(features)
        return torch.stack(steps, 1)

    def _encode(self, texts: list[str]) -> Tensor:
        return self.encode_tokens(pad([self.tokenizer.encode(text) for text in texts]))

    def _count_tokens(self, text: str) -> tuple[int, int]:
        return len(self.tokenizer.encode(text)), self.config.max_tokens

    def _decode(self, z: Tensor, beam: int) -> list[str]:
        return [self.tokenizer.decode(row) for row in unpad(*self.decode_tokens(z, beam))]
