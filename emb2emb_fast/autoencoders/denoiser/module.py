"""The denoiser as an autoencoder. A folder holds its tokenizer and its sizes, and its weights stay with its base."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import tokenizers
import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.autoencoders.base import AutoencoderConfig, AutoencoderModule
from emb2emb_fast.autoencoders.denoiser import source
from emb2emb_fast.autoencoders.denoiser.families import Dense, Freeze, output_layer, output_suits_int8, stack_of
from emb2emb_fast.autoencoders.denoiser.output import Output
from emb2emb_fast.autoencoders.denoiser.ragged import packed_tokens
from emb2emb_fast.autoencoders.denoiser.search import Decoder, Request, complete
from emb2emb_fast.autoencoders.denoiser.transformer import Function, Stack
from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.checks import check_floating, check_shape
from emb2emb_fast.ops.int8_linear import Int8Linear, int8_pays

Tokens = tuple[int, ...]  # a text's, without the marks of its start and its end

MAX_TOKENS = 256
_BATCH_TOKENS = 768  # more would push a layer's activations out of the processor's cache
_REMEMBERED_BYTES = 1 << 26


@dataclass(frozen=True)
class DenoiserConfig(AutoencoderConfig):
    kind: ClassVar[str] = "denoiser"

    width: int
    layers: int  # the decoder's
    inner: int  # the attention's width
    feed_forward: int
    gated: bool
    fingerprint: str

    @property
    def latent_size(self) -> int:
        return self.width

    @property
    def decoder_shapes(self) -> dict[str, tuple[int, int]]:
        """The inputs and the outputs of each product in a decoder's layer."""
        width, inner = self.width, self.inner
        return {
            "qkv": (width, 3 * inner),
            "out": (inner, width),
            "cross_q": (width, inner),
            "cross_kv": (width, 2 * inner),
            "cross_out": (inner, width),
            "up": (width, self.feed_forward * (1 + self.gated)),
            "down": (self.feed_forward, width),
        }


class Tokenized(NamedTuple):
    tokens: Tokens
    spans: list[tuple[int, int]]  # in the text


class Denoiser(AutoencoderModule):
    """Its latent is [tokens, d] for each text. `encode` pads a batch with zero vectors, which `decode` passes over.

    Attributes:
        base: The name and the revision of the model that holds its weights.
        remembered_bytes: How much of the latest texts' latents it keeps.
    """

    config: DenoiserConfig
    base: tuple[str, str | None]
    _here: Tensor

    def __init__(self, config: DenoiserConfig, tokenizer_json: str) -> None:
        super().__init__(config)
        self.tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
        self.tokenizer.encode_special_tokens = True  # a user's "</s>" is text
        marked = self.tokenizer.encode("a")
        first = marked.special_tokens_mask.index(0)
        self.before = tuple(marked.ids[:first])
        self.after = tuple(marked.ids[first + marked.special_tokens_mask.count(0) :])
        if not self.after:
            raise InputError("the base's tokenizer does not mark the end of a text")
        self.remembered_bytes = _REMEMBERED_BYTES
        self.register_buffer("_here", torch.empty(0), persistent=False)

    @classmethod
    def on(cls, base: tuple[str, str | None], tokenizer_json: str) -> "Denoiser":
        network = source.load_network(*base)
        shapes: dict[str, torch.Size] = {}

        def measure(_: int, name: str, dense: Dense) -> Function:
            shapes[name] = dense.weight.shape
            return torch.clone

        layers = len(stack_of(network, "decoder", measure).layers)
        (width, inner), feed_forward = shapes["out"], shapes["down"][1]
        is_gated = shapes["up"][0] > feed_forward
        denoiser = cls(
            DenoiserConfig(width, layers, inner, feed_forward, is_gated, source.fingerprint(network)), tokenizer_json
        )
        denoiser.base = base
        return denoiser

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads its base again."""
        return {name: value for name, value in self.__dict__.items() if name not in ("_encoder", "_plain_decoder")}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Denoiser":
        self.__dict__ = self.__getstate__()
        return super()._apply(fn, recurse)

    @property
    def device(self) -> torch.device:
        return self._here.device

    @property
    def end(self) -> int:
        return self.after[0]

    def tokenize(self, texts: Sequence[str]) -> list[Tokenized]:
        encodings = [self.tokenizer.encode(text, add_special_tokens=False) for text in texts]
        return [Tokenized(tuple(own.ids), own.offsets) for own in encodings]

    def text(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens)).strip()

    def ordinary_tokens(self) -> list[int]:
        """All but the special ones."""
        special = {token for token, added in self.tokenizer.get_added_tokens_decoder().items() if added.special}
        return [token for token in range(self.tokenizer.get_vocab_size()) if token not in special]

    def whole_words(self) -> list[str]:
        """The words in small letters that are one token, and so are common in the base's language."""
        spelled = (self.text([token]) for token in self.ordinary_tokens())
        words = [word for word in dict.fromkeys(spelled) if word.isalpha() and word.islower()]
        return [word for word in words if self.whole_word_tokens([word], capitals=False)]

    def whole_word_tokens(self, words: Sequence[str], capitals: bool = True) -> set[int]:
        """The tokens that spell one of these words alone: after a space, and with `capitals` at a text's start."""
        spellings = [f" {word}" for word in words] + [word.capitalize() for word in words if capitals]
        return {own.tokens[0] for own in self.tokenize(spellings) if len(own.tokens) == 1}

    def latent_length(self, row: Tokens) -> int:
        return len(self.before) + min(len(row), MAX_TOKENS) + len(self.after)

    def latents(self, rows: Sequence[Tokens]) -> list[Tensor]:
        """For each row [its latent_length, d], in half precision."""
        return self._encoder.read(
            [(*self.before, *row[:MAX_TOKENS], *self.after) for row in rows], self.remembered_bytes
        )

    def load_decoder(self, shortlist: Sequence[int] | None, freeze: Freeze) -> Decoder:
        """It may write the tokens of the `shortlist`, or with None every token. This readies the encoder too."""
        network = self._network()
        if "_encoder" not in self.__dict__:
            self._encoder = _Encoder(stack_of(network, "encoder", frozen), self.device)
        whole = output_layer(network)
        shortlist = range(self.tokenizer.get_vocab_size()) if shortlist is None else shortlist
        rows = torch.tensor(shortlist, device=self.device)
        chosen = Dense(whole.weight[rows], None if whole.bias is None else whole.bias[rows])
        product = frozen(0, "output", chosen) if output_suits_int8(network) else _exact(chosen)
        start = network.config.decoder_start_token_id
        opening = (self.end if start is None else start, *self.before)
        return Decoder(stack_of(network, "decoder", freeze), Output(whole, shortlist, product), opening, self.end)

    @torch.no_grad()
    def encode_leniently(self, texts: Sequence[str]) -> Tensor:
        """[B, tokens, d]."""
        if not texts:
            return torch.empty(0, 0, self.latent_size, device=self.device)
        latents = self.latents([own.tokens for own in self.tokenize(texts)])
        return torch.nn.utils.rnn.pad_sequence(latents, batch_first=True).float()

    @torch.no_grad()
    def decode(self, z: Any, beam: int = 1) -> list[str]:
        """The text of each of [B, tokens, d], by the base's own decoder, without any task's adapter."""
        z = torch.as_tensor(z)
        check_floating("z", z)
        check_shape("z", z, "rows", "tokens", self.latent_size)
        if beam != 1:
            raise InputError(f"a pretrained denoiser decodes greedily, so beam must be 1, got {beam}")
        texts = []
        for row in z.to(self.device, torch.float32):
            latent = row[row.any(1)]
            unknown = [self.end] * len(latent)  # there is no source to draft from, but its length sets the limit
            request = Request(latent, unknown, [0.0] * len(latent), range(len(latent)))
            texts.append(self.text(complete(self._plain_decoder, [request])[0].tokens) if len(latent) else "")
        return texts

    def _count_tokens(self, text: str) -> tuple[int, int]:
        return len(self.tokenize([text])[0].tokens), MAX_TOKENS

    @cached_property
    def _encoder(self) -> "_Encoder":
        return _Encoder(stack_of(self._network(), "encoder", frozen), self.device)

    @cached_property
    def _plain_decoder(self) -> Decoder:
        return self.load_decoder(None, frozen)

    def _network(self) -> Any:
        network = source.load_network(*self.base)
        if source.fingerprint(network) != self.config.fingerprint:
            raise InputError(f"{self.base[0]} is not the base that this model was trained on: its weights differ")
        return network.to(self.device)


def frozen(_layer: int, _name: str, dense: Dense) -> Function:
    """The fastest product that is exact enough: in int8 where the kernels serve."""
    if dense.weight.device.type == "cpu" and int8_pays():
        return Int8Linear(*dense).forward
    return _exact(dense)


def _exact(dense: Dense) -> Function:
    return partial(F.linear, weight=dense.weight, bias=dense.bias)


class _Encoder:
    """The checker and the editor read the same texts, and training reads them in every epoch, so it remembers."""

    def __init__(self, stack: Stack, device: torch.device) -> None:
        self._stack = stack
        self._device = device
        self._latents: OrderedDict[Tokens, Tensor] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def read(self, rows: Sequence[Tokens], most_bytes: int) -> list[Tensor]:
        with self._lock, torch.inference_mode(False), torch.no_grad():
            for batch in in_batches(
                sorted({row for row in rows if row not in self._latents}, key=lambda r: (len(r), r))
            ):
                tokens, layout = packed_tokens(batch, self._device)
                states = self._stack.encode(tokens, layout).half()
                self._latents.update(zip(batch, map(torch.clone, states.split(layout.lengths)), strict=True))
                self._bytes += states.nbytes
            latents = [self._latents[row] for row in rows]
            for row in rows:
                self._latents.move_to_end(row)
            self.forget(most_bytes)
            return latents

    def forget(self, most_bytes: int = 0) -> None:
        """The least recent latents, until the rest take no more."""
        while self._bytes > most_bytes:
            self._bytes -= self._latents.popitem(last=False)[1].nbytes


def in_batches(rows: Sequence[Tokens]) -> Iterator[list[Tokens]]:
    """Of rows in rising length."""
    batch: list[Tokens] = []
    for row in rows:
        if batch and (len(batch) + 1) * len(row) > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch
