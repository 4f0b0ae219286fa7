"""Hugging Face: fetching a model folder by name, and running `transformers` models, which are an extra."""

import re
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from emb2emb_fast.errors import InputError

_TOKENS_AT_ONCE = 1024


def is_hub_name(name: object) -> bool:
    """Whether this reads as "owner/name", and not as a path that lies in a folder here."""
    return isinstance(name, str) and bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.exists()


def download(name: str, files: Sequence[str]) -> Path:
    """The cached folder that holds these files of a Hub repository."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(files)))
    except Exception as error:  # its own, or those of whichever HTTP library its version uses
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise InputError(f"there is no model folder at {name}, and the Hugging Face Hub gave none: {cause}") from error


def transformers(user: str) -> Any:
    try:
        return import_module("transformers")
    except ImportError as error:
        raise InputError(f"{user} needs the transformers package: install the 'hf' extra") from error


def load(kind: str, name: str) -> tuple[Any, Any]:
    """The tokenizer and the model, of the `transformers` class `kind`, from the Hub or a folder.

    The model is in float32, however its weights were stored.
    """
    library = transformers(name)
    try:
        model = getattr(library, kind).from_pretrained(name, use_safetensors=True, trust_remote_code=False)
        return library.AutoTokenizer.from_pretrained(name, trust_remote_code=False), model.float().eval()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the Hugging Face model {name!r}: {str(error).splitlines()[0]}") from error


def map_by_length(rows: Sequence[list[int]], run: Callable[[Any], Any]) -> list[Any]:
    """Call `run` on tensors of rows of equal length, so that nothing is padded; results keep the rows' order."""
    groups: dict[int, list[int]] = {}
    for number, row in enumerate(rows):
        groups.setdefault(len(row), []).append(number)
    results: dict[int, Any] = {}
    with torch.no_grad():
        for length, numbers in groups.items():
            size = max(_TOKENS_AT_ONCE // length, 1)
            for batch in (numbers[at : at + size] for at in range(0, len(numbers), size)):
                results.update(zip(batch, run(torch.tensor([rows[n] for n in batch])).tolist(), strict=True))
    return [results[number] for number in range(len(rows))]
