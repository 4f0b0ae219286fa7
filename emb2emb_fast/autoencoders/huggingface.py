"""A pretrained encoder-decoder from Hugging Face, squeezed through one vector."""

import json
from dataclasses import dataclass
from typing import Any

import tokenizers
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from emb2emb_fast import huggingface
from emb2emb_fast.autoencoders.base import AutoencoderConfig, AutoencoderModule
from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.mappings import MAX_LAYERS

_IGNORED = -100  # a label that the loss skips
# All that is kept of a network's generation settings. The rest suit the task that it was published for.
_SPECIAL_TOKENS = tuple(
    f"{name}_token_id" for name in ("decoder_start", "bos", "eos", "pad", "forced_bos", "forced_eos")
)


@dataclass(frozen=True)
class HuggingFaceConfig(AutoencoderConfig):
    kind = "huggingface"

    network: dict[str, Any]  # the model's own configuration
    size: int
    slots: int  # the vectors, all made from z, that the decoder attends to
    max_tokens: int
    special_tokens: dict[str, int | list[int] | None] | None = None  # for generation; by default those of `network`

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := dict(self.special_tokens or {}).keys() - _SPECIAL_TOKENS:
            raise InputError(f"unknown special token {min(unknown)!r}; choose from {', '.join(_SPECIAL_TOKENS)}")
        for name, value in dict(self.network).items():
            if isinstance(value, dict) and "model_type" in value:
                raise InputError("an encoder-decoder that is joined from two models is not supported")
            if isinstance(value, int) and name.endswith(("layers", "num_labels", "experts")) and value > MAX_LAYERS:
                raise InputError(f"{name} may be at most {MAX_LAYERS}, got {value}")

    @property
    def latent_size(self) -> int:
        return self.size


class HuggingFaceAutoencoder(AutoencoderModule):
    """z pools the encoder's outputs, each gated by its position, so that word order survives the sum."""

    batch_size = 64
    config: HuggingFaceConfig

    def __init__(self, config: HuggingFaceConfig, tokenizer_json: str, network: Any = None) -> None:
        super().__init__(config)
        self.tokenizer_json, self._tokenizer = tokenizer_json, tokenizers.Tokenizer.from_str(tokenizer_json)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        library = huggingface.transformers("a model with a Hugging Face autoencoder")
        if network is None:
            settings = library.AutoConfig.for_model(**config.network)
            network = library.AutoModelForSeq2SeqLM.from_config(settings, trust_remote_code=False)
        if config.special_tokens is not None:
            network.generation_config = library.GenerationConfig(**config.special_tokens)
        self.network, width = network.float(), network.config.hidden_size
        self.gates = nn.Parameter(torch.zeros(config.max_tokens, width))
        self.to_latent = nn.Linear(width, config.size)
        self.from_latent = nn.Linear(config.size, config.slots * width)
        self.memory_scale = nn.Parameter(torch.ones(()))

    @classmethod
    def from_pretrained(cls, name: str, latent_size: int | None = None) -> "HuggingFaceAutoencoder":
        """The bottleneck is new, so it restores nothing until it has been tuned."""
        tokenizer, network = huggingface.load("AutoModelForSeq2SeqLM", name)
        settings = json.loads(network.config.to_json_string(use_diff=False)) | {"_name_or_path": ""}
        special_tokens = {token: getattr(network.generation_config, token) for token in _SPECIAL_TOKENS}
        config = HuggingFaceConfig(settings, latent_size or network.config.hidden_size, 16, 128, special_tokens)
        model = cls(config, tokenizer.backend_tokenizer.to_str(), network)
        with torch.no_grad():
            states = model._states(model._tokens(["The bottleneck starts at the encoder's own scale."]))
            model.memory_scale.copy_(states.square().mean().sqrt())
        return model

    def loss(self, texts: list[str]) -> Tensor:
        """The cross-entropy of restoring each text from its vector."""
        tokens = self._tokens(texts)
        return self.network(encoder_outputs=self._memory(self(tokens)), labels=tokens, use_cache=False).loss

    def forward(self, tokens: Tensor) -> Tensor:
        gates = (1 + self.gates[: tokens.shape[1]]) * (tokens != _IGNORED)[..., None]
        states = F.layer_norm(self._states(tokens), gates.shape[-1:])
        return F.layer_norm(self.to_latent((states * gates).sum(1)), [self.latent_size])

    def _tokens(self, texts: list[str]) -> Tensor:
        rows = [torch.tensor(self._tokenizer.encode(text).ids[: self.config.max_tokens]).long() for text in texts]
        return pad_sequence(rows, batch_first=True, padding_value=_IGNORED).to(self.device)

    def _states(self, tokens: Tensor) -> Tensor:
        return self.network.get_encoder()(tokens.clamp(min=0), (tokens != _IGNORED).long()).last_hidden_state

    def _memory(self, z: Tensor) -> Any:
        from transformers.modeling_outputs import BaseModelOutput

        return BaseModelOutput(self.memory_scale * self.from_latent(z).unflatten(1, (self.config.slots, -1)))

    def _encode(self, texts: list[str]) -> Tensor:
        return self(self._tokens(texts))

    def _count_tokens(self, text: str) -> tuple[int, int]:
        return len(self._tokenizer.encode(text)), self.config.max_tokens

    def _decode(self, z: Tensor, beam: int) -> list[str]:
        found = self.network.generate(
            encoder_outputs=self._memory(z.to(self.gates)),
            max_length=self.config.max_tokens,
            num_beams=beam,
            do_sample=False,
            min_length=0,
            no_repeat_ngram_size=0,
        )
        return [self._tokenizer.decode(row).strip() for row in found.tolist()]
