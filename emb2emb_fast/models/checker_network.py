"""A checker's network over a frozen encoder's latents: it reads a text's style word by word, and judges a rewrite."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.denoiser.ragged import Ragged
from emb2emb_fast.models.config import OK, VERDICTS

_HEAD_SIZE = 32
_DROPOUT = 0.1


class Read(NamedTuple):
    """Texts as the network has read them. The logits say, for each style, that an edit is needed to reach it."""

    layout: Ragged
    states: Tensor  # [N, size]
    token_logits: Tensor  # [N, styles]
    logits: Tensor  # [B, styles]

    def needs(self) -> list[list[float]]:
        return self.logits.sigmoid().tolist()


class _Block(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.out = nn.Linear(size, size)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size)
        )

    def forward(self, x: Tensor, layout: Ragged) -> Tensor:
        queries, keys, values = layout.pad(self.qkv(x)).unflatten(2, (3, -1, _HEAD_SIZE)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(queries, keys, values, layout.mask[:, None, None])
        x = x + self.out(layout.pack(mixed.transpose(1, 2).flatten(2)))
        return x + self.feed_forward(x)


class CheckerNetwork(nn.Module):
    calibration: Tensor  # the slope and the offset that turn the log-odds of "ok" into those of a reader's

    def __init__(self, latent_size: int, size: int, styles: int) -> None:
        super().__init__()
        self.inlet = nn.Sequential(nn.LayerNorm(latent_size), nn.Dropout(_DROPOUT), nn.Linear(latent_size, size))
        self.reader = _Block(size)
        self.reader_norm = nn.LayerNorm(size)
        self.token_head = nn.Linear(size, styles)
        self.text_head = nn.Linear(2 * size, styles)

        self.roles = nn.Embedding(4, size)  # of a token: in the source or the rewrite, and kept or changed
        self.styles = nn.Embedding(styles, size)
        self.need = nn.Linear(2, size)
        self.judge = _Block(size)
        self.judge_norm = nn.LayerNorm(size)
        self.verdict_head = nn.Linear(2 * size, len(VERDICTS))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def read(self, latents: Sequence[Tensor]) -> Read:
        """Each is [tokens, d]."""
        layout = Ragged([len(own) for own in latents], latents[0].device)
        states = self.reader_norm(self.reader(self.inlet(torch.cat(list(latents)).float()), layout))
        return Read(layout, states, self.token_head(states), self.text_head(_pooled(states, layout)))

    def forward(self, read: Read, changed: Tensor, styles: Tensor) -> Tensor:
        """The logits [B, verdicts] of rewrites toward `styles` [B].

        `read` holds 2B texts, each source followed by its rewrite, and `changed` [N] marks where the two differ.
        """
        texts, lengths = read.layout.rows, read.layout.lengths
        layout = Ragged([a + b for a, b in zip(lengths[::2], lengths[1::2], strict=True)], texts.device)
        aimed = styles[layout.rows, None]
        needs = torch.cat([read.token_logits.gather(1, aimed), read.logits[texts].gather(1, aimed)], 1)
        x = read.states + self.roles(2 * (texts % 2) + changed) + self.styles(aimed[:, 0]) + self.need(needs.sigmoid())
        return self.verdict_head(_pooled(self.judge_norm(self.judge(x, layout)), layout))

    def quality_logit(self, logits: Tensor) -> Tensor:
        """[B, verdicts] to the log-odds [B] that a reader accepts."""
        return self.calibration[0] * raw_quality_logit(logits) + self.calibration[1]


def raw_quality_logit(logits: Tensor) -> Tensor:
    return logits[:, OK] - logits[:, OK + 1 :].logsumexp(1)


def _pooled(states: Tensor, layout: Ragged) -> Tensor:
    """[N, size] to [B, 2 * size]: the mean, and the greatest, which one word can set however long the text."""
    padded, mask = layout.pad(states), layout.mask[:, :, None]
    return torch.cat([padded.sum(1) / mask.sum(1), padded.masked_fill(~mask, -torch.inf).amax(1)], 1)
