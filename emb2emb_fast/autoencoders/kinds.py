"""The kinds of autoencoder that a model folder can name."""

from typing import Any

from emb2emb_fast.autoencoders.authors import AuthorsAutoencoder, AuthorsConfig
from emb2emb_fast.autoencoders.base import AutoencoderConfig, AutoencoderModule
from emb2emb_fast.autoencoders.denoiser.module import Denoiser, DenoiserConfig
from emb2emb_fast.autoencoders.external import ExternalAutoencoder, ExternalConfig
from emb2emb_fast.autoencoders.huggingface import HuggingFaceAutoencoder, HuggingFaceConfig
from emb2emb_fast.autoencoders.lstm import LSTMAutoencoder, LSTMConfig
from emb2emb_fast.autoencoders.recurrent import RecurrentAutoencoder, RecurrentConfig
from emb2emb_fast.autoencoders.rotary import RotaryAutoencoder, RotaryConfig
from emb2emb_fast.autoencoders.tokens import TokenAutoencoder
from emb2emb_fast.autoencoders.transformer import TransformerAutoencoder, TransformerConfig
from emb2emb_fast.text.tokenizer import Tokenizer

_CLASSES: dict[type[AutoencoderConfig], Any] = {
    LSTMConfig: LSTMAutoencoder,
    RecurrentConfig: RecurrentAutoencoder,
    RotaryConfig: RotaryAutoencoder,
    TransformerConfig: TransformerAutoencoder,
    HuggingFaceConfig: HuggingFaceAutoencoder,
    DenoiserConfig: Denoiser,
    AuthorsConfig: AuthorsAutoencoder,
    ExternalConfig: ExternalAutoencoder,
}


def parse_config(kind: str, **fields: Any) -> AutoencoderConfig:
    classes = {config.kind: config for config in _CLASSES}
    if kind not in classes:
        raise ValueError(f"this release has no autoencoder of the kind {kind!r}")
    return classes[kind](**fields)


def new_autoencoder(config: AutoencoderConfig, tokenizer: Tokenizer, tokenizer_json: str = "") -> AutoencoderModule:
    """`tokenizer_json` serves the kinds that bring a tokenizer of their own."""
    if isinstance(config, ExternalConfig):
        return ExternalAutoencoder(config)
    build = _CLASSES[type(config)]
    return build(config, tokenizer if issubclass(build, TokenAutoencoder) else tokenizer_json)
