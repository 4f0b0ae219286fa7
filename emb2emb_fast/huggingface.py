"""Loading `transformers` models, which are an extra."""

from importlib import import_module
from typing import Any

from emb2emb_fast.errors import InputError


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
