"""A task on a pretrained denoiser: an OffsetNet over its latent, an adapter for its decoder, and a checker."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.autoencoders.base import AutoencoderModule
from emb2emb_fast.autoencoders.denoiser.families import Dense
from emb2emb_fast.autoencoders.denoiser.module import MAX_TOKENS, Denoiser, Tokens, frozen
from emb2emb_fast.autoencoders.denoiser.search import Decoder
from emb2emb_fast.autoencoders.denoiser.transformer import Function
from emb2emb_fast.errors import InputError
from emb2emb_fast.models.aspects import Aspect, Aspects
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.checker_network import CheckerNetwork, Read
from emb2emb_fast.models.config import DenoisingConfig
from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.text.differences import changes_between
from emb2emb_fast.text.passages import Reader
from emb2emb_fast.text.typed import Typed, typed
from emb2emb_fast.text.words import Word

_DROPOUT = 0.1


class SequenceOffsetNet(nn.Module):
    """Mai et al.'s OffsetNet on each token's vector. The style scales and shifts its hidden units."""

    spread: Tensor  # of the latent's coordinates, in which the offsets are measured

    def __init__(self, size: int, hidden_size: int, layers: int, styles: int) -> None:
        super().__init__()
        self.mapping_in = nn.ModuleList(nn.Linear(size, hidden_size) for _ in range(layers))
        self.mapping_out = nn.ModuleList(nn.Linear(hidden_size, size) for _ in range(layers))
        self.styles = nn.ModuleList(nn.Embedding(styles, 2 * hidden_size) for _ in range(layers))
        self.register_buffer("spread", torch.ones(()))
        for weight in self.mapping_out.parameters():
            nn.init.zeros_(weight)

    def forward(self, z: Tensor, styles: Tensor) -> Tensor:
        """Vectors [N, d], each toward its style [N]."""
        for inner, outer, own in zip(self.mapping_in, self.mapping_out, self.styles, strict=True):
            gain, shift = own(styles).chunk(2, 1)
            hidden = F.selu((1 + gain / 2) * inner(F.dropout(z / self.spread, _DROPOUT, self.training)) + shift / 2)
            z = z + self.spread * outer(hidden)
        return z


class LowRank(nn.Module):
    """What one frozen product gains (Hu et al. 2021)."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(nn.init.normal_(torch.empty(rank, inputs), std=inputs**-0.5))
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def beside(self, product: Function) -> Function:
        return lambda x: torch.addmm(product(x), F.linear(x, self.down), self.up.T)

    def merged(self, dense: Dense) -> Dense:
        return Dense(torch.addmm(dense.weight, self.up.detach(), self.down.detach()), dense.bias)


class DenoisingModel(Model):
    config: DenoisingConfig
    autoencoder: Denoiser
    writable: Tensor  # [tokens]: the shortlist

    def __init__(self, config: DenoisingConfig, autoencoder: AutoencoderModule, vocabulary: Vocabulary) -> None:
        if not isinstance(autoencoder, Denoiser) or config.base is None:
            raise InputError("a model of this kind needs a pretrained denoiser, and names its base")
        super().__init__(config, autoencoder, vocabulary)
        autoencoder.base = config.base.name, config.base.revision
        self.aspects = Aspects([Aspect("", config.styles)]) if config.styles else None
        parts, sizes, styles = config.components, autoencoder.config, max(len(config.styles), 1)
        self.mapping = SequenceOffsetNet(sizes.width, parts.mapping.hidden_size, parts.mapping.layers, styles)
        self.adapter = nn.ModuleDict(
            {
                f"{layer}_{name}": LowRank(*shape, parts.adapter.rank)
                for layer in range(sizes.layers)
                for name, shape in sizes.decoder_shapes.items()
            }
        )
        self.checker = CheckerNetwork(sizes.width, parts.checker.size, styles)
        self.register_buffer("writable", torch.ones(len(vocabulary), dtype=torch.bool))

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads its base again."""
        return {name: value for name, value in self.__dict__.items() if name != "decoder"}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "DenoisingModel":
        self.__dict__ = self.__getstate__()
        return super()._apply(fn, recurse)

    @property
    def styles(self) -> list[str]:
        return self.config.styles

    @cached_property
    def decoder(self) -> Decoder:
        """With the adapter merged into its weights, so that it costs nothing."""
        return self.autoencoder.load_decoder(
            self._shortlist(), lambda layer, name, dense: frozen(layer, name, self._low_rank(layer, name).merged(dense))
        )

    def load_base(self) -> Decoder:
        """Now, so that a missing base shows before any text is read."""
        return self.decoder

    def trainable_decoder(self, shortlist: Sequence[int]) -> Decoder:
        return self.autoencoder.load_decoder(
            shortlist, lambda layer, name, dense: self._low_rank(layer, name).beside(frozen(layer, name, dense))
        )

    def typed(self, text: str, words: Sequence[Word] | None = None) -> Typed:
        """A text as the denoiser is shown it."""
        rules, known = self.config.text, self.vocabulary.words
        return typed(text, Reader(rules, known).words(text) if words is None else words, rules, known)

    def tokens_of(self, texts: Sequence[str]) -> list[Tokens]:
        distinct = list(dict.fromkeys(texts))
        tokenized = self.autoencoder.tokenize([self.typed(text).text for text in distinct])
        tokens = {text: own.tokens for text, own in zip(distinct, tokenized, strict=True)}
        return [tokens[text] for text in texts]

    def read(self, rows: Sequence[Tokens]) -> Read:
        return self.checker.read(self.autoencoder.latents(rows))

    def judge(self, pairs: Sequence[tuple[Tokens, Tokens]], styles: Sequence[int]) -> tuple[Read, Tensor]:
        """Each source and its rewrite as the checker reads them, and the logits [B, verdicts]."""
        changed: list[bool] = []
        for pair in pairs:
            changes = changes_between(*(row[:MAX_TOKENS] for row in pair))
            for side, row in enumerate(pair):
                places = {at for change in changes for at in range(change[side].start, change[side].stop)}
                before = len(self.autoencoder.before)
                changed += [at - before in places for at in range(self.autoencoder.latent_length(row))]
        read = self.read([row for pair in pairs for row in pair])
        aimed = torch.tensor(styles, device=self.device)
        return read, self.checker(read, torch.tensor(changed, device=self.device), aimed)

    def move(self, latents: Sequence[Tensor], styles: Sequence[int]) -> Tensor:
        """Each [tokens, d] toward its style, packed as [N, d]."""
        each = [style for own, style in zip(latents, styles, strict=True) for _ in range(len(own))]
        return self.mapping(torch.cat(list(latents)).float(), torch.tensor(each, device=self.device))

    def _shortlist(self) -> list[int]:
        return sorted({*self.writable.nonzero()[:, 0].tolist(), self.autoencoder.end})

    def _low_rank(self, layer: int, name: str) -> LowRank:
        return cast(LowRank, self.adapter[f"{layer}_{name}"])
