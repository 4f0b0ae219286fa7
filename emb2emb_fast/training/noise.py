"""What the denoising autoencoder must undo: dropped words, and spans of words behind a mask."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.text.tokenizer import END, MASK, PAD

# By length in words. An empty span teaches the decoder that a blank may stay empty.
_SPAN_LENGTHS = torch.tensor([0.10, 0.42, 0.25, 0.13, 0.07, 0.03])
# The chance that a masked sentence gets a first, a second and a third span.
_SPAN_CHANCES = (1.0, 0.3, 0.07)


@dataclass(frozen=True)
class Noise:
    starts_word: Tensor  # [V] bool
    anchor_weight: Tensor  # [V]: how readily a span forms around each token
    drop: float  # the chance for each word of an unmasked sentence
    mask: float  # the share of sentences that get masked spans

    def __call__(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the noisy padded tokens, and which rows were masked."""
        rows, length = tokens.shape
        text = (tokens != PAD) & (tokens != END)
        starts = self.starts_word[tokens] | (tokens == END)
        word = (starts.cumsum(1) - 1).clamp(min=0)
        masked = torch.rand(rows) < self.mask

        hidden, gap = torch.zeros_like(text), torch.zeros_like(text)
        for chance in _SPAN_CHANCES:
            active = (masked & (torch.rand(rows) < chance))[:, None]
            anchor = word.gather(1, torch.multinomial(self.anchor_weight[tokens] * text + 1e-9, 1))
            size = torch.multinomial(_SPAN_LENGTHS, rows, replacement=True)[:, None]
            shift = torch.rand(rows, 1)
            first = torch.where(size > 0, anchor - (shift * size).long(), anchor + (shift < 0.3))
            hidden |= active & text & (word >= first) & (word < first + size)
            gap |= active & starts & (word == first) & (size == 0)
        dropped = text & ~masked[:, None] & (torch.rand(rows, length) < self.drop).gather(1, word)

        # Each token has a slot before it, which holds a mask where a span opens.
        opens = (hidden | gap) & ~F.pad(hidden[:, :-1], (1, 0))
        slots = torch.stack([opens * MASK, tokens.masked_fill(hidden | dropped, PAD)], 2).flatten(1)
        packed = slots.gather(1, (slots == PAD).byte().argsort(dim=1, stable=True))
        return packed[:, : int((packed != PAD).sum(1).max())], masked
