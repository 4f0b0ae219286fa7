"""The model folder: config.json, model.safetensors and tokenizer.json. docs/models.md gives the format."""

import hashlib
import json
import math
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from emb2emb_fast.autoencoders.lstm import LSTMConfig
from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.mappings import MAX_LATENT_SIZE
from emb2emb_fast.ops.checks import check_count, check_shape
from emb2emb_fast.ops.lstm_layout import MAX_TOKENS
from emb2emb_fast.rewriting.model import MAX_PASSAGE_WORDS, MOVES, Model, ModelConfig
from emb2emb_fast.text.files import PathLike, atomic_write
from emb2emb_fast.text.styles import check_style_names
from emb2emb_fast.text.tokenizer import Tokenizer

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parent.parent / "pretrained" / "yelp"

_CONFIG, _WEIGHTS, _TOKENIZER = _FILES = "config.json", "model.safetensors", "tokenizer.json"
_MAX_CONFIG_BYTES = 1 << 20
# Three files cannot be replaced in one step. They are gathered in a hidden folder that appears only once
# it is whole, and then moved up. Reading looks there first, so it always finds one model, old or new.
_STAGING, _INCOMING = ".staging", ".incoming"


def holds_model(folder: Path) -> bool:
    return any(_locate(folder, name).exists() for name in _FILES)


def save_model(model: Model, folder: PathLike) -> None:
    folder = Path(folder)
    tensors = {name: _compact(tensor.cpu()) for name, tensor in model.state_dict().items()}
    contents = {
        _WEIGHTS: safetensors.torch.save(tensors | {"word_counts": _pack_json(model.word_counts)}),
        _TOKENIZER: model.tokenizer.serialized.encode(),
    }
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
    config = {"format_version": FORMAT_VERSION, **asdict(model.config), "sha256": digests}
    contents[_CONFIG] = (json.dumps(config, indent=2) + "\n").encode()

    _move_up(folder)
    (folder / _STAGING).mkdir(parents=True, exist_ok=True)
    try:
        for name, data in contents.items():
            with atomic_write(folder / _STAGING / name) as file:
                file.write(data)
        (folder / _STAGING).rename(folder / _INCOMING)
    finally:
        shutil.rmtree(folder / _STAGING, ignore_errors=True)
    _move_up(folder)


def load_model(folder: PathLike) -> Model:
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"there is no model folder at {folder}")
    for name in _FILES:
        if not _locate(folder, name).is_file():
            raise InputError(f"{folder} is not a whole model folder: it has no {name}")
    config, digests = _read_config(folder)
    contents = {name: _locate(folder, name).read_bytes() for name in (_WEIGHTS, _TOKENIZER)}
    for name, data in contents.items():
        if hashlib.sha256(data).hexdigest() != digests[name]:
            raise InputError(
                f"{folder / name} is damaged or belongs to another model: its checksum differs from {_CONFIG}'s"
            )
    try:
        tensors, tokenizer = safetensors.torch.load(contents[_WEIGHTS]), Tokenizer(contents[_TOKENIZER].decode())
        word_counts = json.loads(tensors.pop("word_counts").numpy().tobytes())
        _check_sizes(config, tensors, len(tokenizer))
        with torch.random.fork_rng(devices=[]):  # building the layers draws numbers that the caller may count on
            model = Model(config, tokenizer, word_counts).float()
        model.load_state_dict(tensors)
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise InputError(f"{folder} is damaged: {_CONFIG} does not fit the other files ({_cause(error)})") from error
    return model.eval().requires_grad_(False)


def _locate(folder: Path, name: str) -> Path:
    incoming = folder / _INCOMING / name
    return incoming if incoming.exists() else folder / name


def _move_up(folder: Path) -> None:
    if (folder / _INCOMING).exists():
        for name in _FILES:
            _locate(folder, name).replace(folder / name)
        shutil.rmtree(folder / _INCOMING)


def _compact(tensor: Tensor) -> Tensor:
    """Half precision where that loses nothing, as for weights that training has rounded."""
    half = tensor.half()
    return (half if torch.equal(half.to(tensor.dtype), tensor) else tensor).contiguous().clone()


def _pack_json(value: Any) -> Tensor:
    return torch.frombuffer(bytearray(json.dumps(value, separators=(",", ":")).encode()), dtype=torch.uint8)


def _cause(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]


def _read_config(folder: Path) -> tuple[ModelConfig, dict[str, str]]:
    path = _locate(folder, _CONFIG)
    try:
        if path.stat().st_size > _MAX_CONFIG_BYTES:
            raise ValueError("it is larger than 1 MB")
        fields = dict(json.loads(path.read_bytes()))
        if (version := fields.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(f"its format_version is {version!r}, and this release reads {FORMAT_VERSION}")
        sums = fields.pop("sha256")
        fields["autoencoder"] = LSTMConfig(**fields["autoencoder"])
        config = ModelConfig(**fields)
        check_style_names(config.styles)
        check_count("the latent size", config.autoencoder.latent_size, MAX_LATENT_SIZE)
        check_count("max_tokens", config.autoencoder.max_tokens, MAX_TOKENS)
        check_count("passage_words", config.passage_words, MAX_PASSAGE_WORDS)
        if not all(0 < config.multipliers[move] < math.inf for move in MOVES):
            raise ValueError("a multiplier is not a positive number")
        return config, {name: sums[name] for name in (_WEIGHTS, _TOKENIZER)}
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"cannot use {path}: {_cause(error)}") from error


def _check_sizes(config: ModelConfig, tensors: dict[str, Tensor], vocabulary: int) -> None:
    """Hold each size against a stored tensor, so that a config cannot ask for memory that it has no weights for."""
    (lm_embedding, lm_hidden), (critic_embedding, filters) = config.language_model, config.critic
    hidden, latent = config.autoencoder.hidden_size, config.autoencoder.latent_size
    shapes: dict[str, tuple[int | str, ...]] = {
        "autoencoder.embedding.weight": (vocabulary, config.autoencoder.embedding_size),
        "autoencoder.decoder.weight_hh_l0": (4 * hidden, hidden),
        "language_model.embedding.weight": (vocabulary, lm_embedding),
        "language_model.lstm.weight_hh_l0": (4 * lm_hidden, lm_hidden),
        "critic.embedding.weight": (vocabulary, critic_embedding),
        "critic.filters.weight": (filters, "window"),
        f"mappings.{len(config.styles) - 1}.mapping_in.0.weight": (latent, latent),
    }
    for name, shape in shapes.items():
        check_shape(name, tensors[name], *shape)
