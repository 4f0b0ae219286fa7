"""A model as the contents of a folder, and back."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from emb2emb_fast.autoencoders.base import Autoencoder, AutoencoderConfig
from emb2emb_fast.autoencoders.external import ExternalAutoencoder, check_same_space
from emb2emb_fast.autoencoders.kinds import new_autoencoder, parse_config
from emb2emb_fast.errors import InputError
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.card import write_card
from emb2emb_fast.models.config import ModelConfig, PretrainedBase
from emb2emb_fast.models.folder import CONFIG, Contents, cause, find_folder, read_folder, write_folder
from emb2emb_fast.models.kinds import CONFIGS, build_model
from emb2emb_fast.models.migrations import FORMAT_VERSION, Json, Unpacked, migrate
from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.models.weights import distinct_weights, load_checked
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.tokenizer import Tokenizer

_PROBES = ["the food was good .", "we left .", "it is not what they said it would be ."]


def save_model(model: Model, folder: PathLike) -> None:
    """Always in the present format, and with a card."""
    tensors = {name: _compact(tensor.detach().cpu()) for name, tensor in distinct_weights(model).items()}
    tensors["word_counts"] = _pack(json.dumps(model.vocabulary.words.counts, separators=(",", ":")))
    own_tokenizer = model.vocabulary.tokenizer.serialized
    if foreign_tokenizer := model.autoencoder.tokenizer_json:
        tensors["word_tokenizer"] = _pack(own_tokenizer)

    config = {"format_version": FORMAT_VERSION, **msgspec.to_builtins(model.config)}
    autoencoder = {"kind": model.autoencoder.config.kind, **asdict(model.autoencoder.config)}
    config["components"] = {"autoencoder": autoencoder, **config.get("components", {})}
    tokenizer = (foreign_tokenizer or own_tokenizer).encode()
    write_folder(Path(folder), Contents(config, safetensors.torch.save(tensors), tokenizer))
    write_card(model, Path(folder))


def load_model(name: PathLike | None) -> Model:
    """A model on a user's own autoencoder cannot encode or decode before `attach_autoencoder`."""
    folder = find_folder(name)
    contents = read_folder(folder)
    with _blaming_the_files(folder):
        unpacked = _unpacked(contents)
    with blaming_the_config(folder):
        fields, tensors, vocabulary = migrate(unpacked)
        config, autoencoder_config = _parse(fields)
    if config.base and config.base.revision is None:  # a relative path starts at the model's own folder
        config.base = PretrainedBase(str(folder.resolve() / config.base.name), None)

    def build() -> Model:
        autoencoder = new_autoencoder(autoencoder_config, vocabulary.tokenizer, contents.tokenizer.decode())
        return build_model(config, autoencoder, vocabulary)

    with _blaming_the_files(folder):
        return load_checked(build, tensors).eval().requires_grad_(False)


def stored_version(folder: Path) -> int:
    return read_folder(folder).config["format_version"]


def stored_kind(folder: Path) -> object:
    return read_folder(folder).config.get("kind")


def attach_autoencoder(model: Model, autoencoder: Autoencoder | None) -> None:
    """Give a model the user's own autoencoder that it was trained with, and refuse any other."""
    if not isinstance(model.autoencoder, ExternalAutoencoder):
        if autoencoder is not None:
            check_same_space(autoencoder, _PROBES, model.autoencoder.encode_leniently(_PROBES))
    elif autoencoder is None:
        raise InputError("this model was trained on your own autoencoder; pass that to Rewriter.load as autoencoder=")
    else:
        model.autoencoder.attach(autoencoder)


@contextmanager
def blaming_the_config(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, msgspec.ValidationError) as error:
        raise InputError(f"cannot use {folder / CONFIG}: {cause(error)}") from error


@contextmanager
def _blaming_the_files(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise InputError(f"cannot load {folder}: {CONFIG} does not fit the rest ({cause(error)})") from error


def _unpacked(contents: Contents) -> Unpacked:
    tensors = safetensors.torch.load(contents.weights)
    word_counts = json.loads(_unpack(tensors.pop("word_counts")))
    serialized = _unpack(tensors.pop("word_tokenizer")) if "word_tokenizer" in tensors else contents.tokenizer.decode()
    return Unpacked(contents.config, tensors, Vocabulary(Tokenizer(serialized), word_counts))


def _parse(stored: Json) -> tuple[ModelConfig, AutoencoderConfig]:
    fields = {name: value for name, value in stored.items() if name not in ("format_version", "components")}
    if fields["kind"] not in CONFIGS:
        raise ValueError(f"this release has no model of the kind {fields['kind']!r}")
    components = dict(stored["components"])
    autoencoder = parse_config(**components.pop("autoencoder"))
    if components:
        fields["components"] = components
    return msgspec.convert(fields, CONFIGS[fields["kind"]]), autoencoder


def _compact(tensor: Tensor) -> Tensor:
    """Half precision where that loses nothing, as for weights that training has rounded."""
    half = tensor.half()
    return (half if torch.equal(half.to(tensor.dtype), tensor) else tensor).contiguous().clone()


def _pack(text: str) -> Tensor:
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)


def _unpack(tensor: Tensor) -> str:
    return tensor.numpy().tobytes().decode()
