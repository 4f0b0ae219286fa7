"""Converting an autoencoder that the authors' code trained."""

import json
from pathlib import Path
from typing import Any

import tokenizers
import torch
from torch import Tensor

from emb2emb_fast.autoencoders.authors import AuthorsAutoencoder, AuthorsConfig
from emb2emb_fast.errors import InputError
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import ModelConfig
from emb2emb_fast.models.folder import cause, check_vacant
from emb2emb_fast.models.storage import save_model
from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.models.weights import load_checked
from emb2emb_fast.rewriting.rewriter import Rewriter
from emb2emb_fast.text.files import PathLike
from emb2emb_fast.text.lines import read_lines
from emb2emb_fast.text.rules import TextRules
from emb2emb_fast.text.tokenizer import Tokenizer

_DEFAULTS = {
    "model_file": "model.pickle",
    "tokenizer": "CharBPETokenizer",
    "hidden_size": 1024,
    "max_sequence_len": 100,
    "share_embedding": True,
    "variational": False,
    "unit_sphere": False,
}
_TOKENIZERS = "CharBPETokenizer", "SentencePieceBPETokenizer"
_PLACES = {
    "encoder.embedding.": "network.embedding.",
    "encoder.encoder.": "network.encoder.",
    "encoder.hidden2mean.": "to_mean.",
    "decoder.embedding.": "network.decoder_embedding.",
    "decoder.decoder.": "network.decoder.",
    "decoder.out.": "network.out.",
}
_TRAINING_ONLY = "discriminator.", "encoder.hidden2logv."


def import_autoencoder(
    folder: PathLike, out: PathLike, tokenizer: PathLike | None = None, overwrite: bool = False
) -> Rewriter:
    """Convert one of the Emb2Emb authors' autoencoders into a model folder, which `train` takes as its `autoencoder`.

    Args:
        folder: It holds their config.json and model.pickle.
        out: The new model folder.
        tokenizer: The path of their two tokenizer files, less "-vocab.json" and "-merges.txt".
        overwrite: Replace a model in `out`.
    """
    folder = Path(folder)
    check_vacant(Path(out), overwrite)
    text = "".join(read_lines(folder / "config.json", "utf-8", 1 << 20))
    try:
        settings = _DEFAULTS | json.loads(text)
        config, weights = _config(settings), folder / Path(settings["model_file"]).name
        prefix = Path(tokenizer) if tokenizer else _find_tokenizer(folder, settings["tokenizer_location"])
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"cannot use {folder / 'config.json'}: {cause(error)}") from error
    tokenizer_json, tensors = _read_tokenizer(settings["tokenizer"], prefix), _read_weights(weights, config.tied)
    try:
        autoencoder = load_checked(lambda: AuthorsAutoencoder(config, tokenizer_json), tensors)
    except (InputError, KeyError) as error:
        raise InputError(f"{weights} does not fit config.json and the tokenizer: {cause(error)}") from error
    unused = Tokenizer.train({}, 16)  # a model that trains on this one learns its own
    model = Model(ModelConfig(text=TextRules()), autoencoder, Vocabulary(unused, {}))
    save_model(model.eval().requires_grad_(False), out)
    return Rewriter(model)


def _config(settings: dict[str, Any]) -> AuthorsConfig:
    encoder, decoder = (settings | settings[name] for name in ("RNNEncoder", "RNNDecoder"))
    for name in "type", "layers", "input_size", "hidden_size":
        if encoder[name] != decoder[name]:
            raise ValueError(f"the encoder and the decoder differ in {name}")
    if settings["tokenizer"] not in _TOKENIZERS:
        raise ValueError(f"the tokenizer must be one of {', '.join(_TOKENIZERS)}")
    sizes = (decoder[name] for name in ("layers", "input_size", "hidden_size", "max_sequence_len"))
    flags = (bool(flag) for flag in (settings["share_embedding"], encoder["variational"], encoder["unit_sphere"]))
    fields: list[Any] = [str(encoder["type"]).lower(), *sizes, *flags]
    return AuthorsConfig(*fields)


def _find_tokenizer(folder: Path, location: str) -> Path:
    """The config's path is relative to where their training ran, which is usually above the folder."""
    for prefix in (*(base / location for base in (folder, *folder.absolute().parents)), Path(location)):
        if Path(f"{prefix}-vocab.json").is_file():
            return prefix
    return folder / Path(location).name


def _read_tokenizer(kind: str, prefix: Path) -> str:
    try:
        bpe = getattr(tokenizers, kind).from_file(f"{prefix}-vocab.json", f"{prefix}-merges.txt")
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise InputError(
            f"cannot read {prefix}-vocab.json and -merges.txt ({cause(error)}); name them with --tokenizer"
        ) from error
    bpe.add_special_tokens(["[PAD]", "<unk>", "<SOS>", "<EOS>"])
    return bpe.to_str()


def _read_weights(path: Path, tied: bool) -> dict[str, Tensor]:
    if torch.__version__ < "2.6":
        raise InputError("importing needs torch 2.6 or newer, since before that weights_only could still run code")
    if not path.is_file():
        raise InputError(f"{path.parent} has no {path.name}")
    try:
        stored = torch.load(path, "cpu", weights_only=True)["model_state_dict"]
        stored = {name: tensor.detach() for name, tensor in stored.items() if not name.startswith(_TRAINING_ONLY)}
    except Exception as error:  # a damaged archive can raise nearly anything
        raise InputError(f"{path} is damaged, or holds more than plain weights under 'model_state_dict'") from error
    if tied:
        stored.pop("decoder.embedding.weight", None)
    return {_renamed(name): tensor for name, tensor in stored.items()}


def _renamed(name: str) -> str:
    return next((ours + name.removeprefix(theirs) for theirs, ours in _PLACES.items() if name.startswith(theirs)), name)
