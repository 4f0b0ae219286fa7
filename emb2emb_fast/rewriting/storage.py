"""A model as the contents of a folder, and back."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from emb2emb_fast.autoencoders.base import Autoencoder
from emb2emb_fast.autoencoders.external import ExternalAutoencoder, check_same_space
from emb2emb_fast.autoencoders.kinds import new_autoencoder, parse_config
from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.weights import distinct_weights, load_checked
from emb2emb_fast.rewriting.folder import CONFIG, cause, find_folder, read_folder, write_folder
from emb2emb_fast.rewriting.model import Model, ModelConfig
from emb2emb_fast.rewriting.pair_model import PairConfig, PairModel
from emb2emb_fast.rewriting.style_model import StyleConfig, StyleModel
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.tokenizer import Tokenizer

_KINDS: dict[str, tuple[type[ModelConfig], Callable[..., Model]]] = {
    ModelConfig.kind: (ModelConfig, Model),
    StyleConfig.kind: (StyleConfig, StyleModel),
    PairConfig.kind: (PairConfig, PairModel),
}
_PROBES = ["the food was good .", "we left .", "it is not what they said it would be ."]


def save_model(model: Model, folder: PathLike) -> None:
    tensors = {name: _compact(tensor.detach().cpu()) for name, tensor in distinct_weights(model).items()}
    tensors["word_counts"] = _pack(json.dumps(model.word_counts, separators=(",", ":")))
    if foreign := model.autoencoder.tokenizer_json:
        tensors["word_tokenizer"] = _pack(model.tokenizer.serialized)
    config = {"kind": model.config.kind, **asdict(model.config)}
    config["autoencoder"] = {"kind": model.config.autoencoder.kind, **config["autoencoder"]}
    write_folder(
        Path(folder), config, safetensors.torch.save(tensors), (foreign or model.tokenizer.serialized).encode()
    )


def load_model(name: PathLike | None) -> Model:
    """A model on a user's own autoencoder cannot encode or decode before `attach_autoencoder`."""
    folder = find_folder(name)
    fields, weights, tokenizer_bytes = read_folder(folder)
    try:
        if fields["kind"] not in _KINDS:
            raise ValueError(f"this release has no model of the kind {fields['kind']!r}")
        config_class, model_class = _KINDS[fields.pop("kind")]
        config = config_class(autoencoder=parse_config(**fields.pop("autoencoder")), **fields)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"cannot use {folder / CONFIG}: {cause(error)}") from error
    try:
        tensors, tokenizer_json = safetensors.torch.load(weights), tokenizer_bytes.decode()
        word_counts = json.loads(_unpack(tensors.pop("word_counts")))
        tokenizer = Tokenizer(_unpack(tensors.pop("word_tokenizer")) if "word_tokenizer" in tensors else tokenizer_json)

        def build() -> Model:
            autoencoder = new_autoencoder(config.autoencoder, tokenizer, tokenizer_json)
            return model_class(config, autoencoder, tokenizer, word_counts)

        model = load_checked(build, tensors)
        for method in model.methods:
            if not 0 < config.multipliers[method] < math.inf:
                raise ValueError(f"the multiplier of {method} is not a positive number")
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise InputError(f"cannot load {folder}: {CONFIG} does not fit the rest ({cause(error)})") from error
    return model.eval().requires_grad_(False)


def attach_autoencoder(model: Model, autoencoder: Autoencoder | None) -> None:
    """Give a model the user's own autoencoder that it was trained with, and refuse any other."""
    if not isinstance(model.autoencoder, ExternalAutoencoder):
        if autoencoder is not None:
            check_same_space(autoencoder, _PROBES, model.autoencoder.encode_leniently(_PROBES))
    elif autoencoder is None:
        raise InputError("this model was trained on your own autoencoder; pass that to Rewriter.load as autoencoder=")
    else:
        model.autoencoder.attach(autoencoder)


def _compact(tensor: Tensor) -> Tensor:
    """Half precision where that loses nothing, as for weights that training has rounded."""
    half = tensor.half()
    return (half if torch.equal(half.to(tensor.dtype), tensor) else tensor).contiguous().clone()


def _pack(text: str) -> Tensor:
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)


def _unpack(tensor: Any) -> str:
    return tensor.numpy().tobytes().decode()
