"""Loading `transformers` models, which are an extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from emb2emb_fast.errors import InputError


def transformers(user: str) -> Any:
    try:
        return import_module("transformers")
    except ImportError as error:
        raise InputError(f"{user} needs the transformers package: install the 'hf' extra") from error


def load(kind: str, name: str, as_stored: bool = False) -> tuple[Any, Any]:
    """The tokenizer and the model, of the `transformers` class `kind`, from the Hub or a folder.

    The model is in float32, unless its weights are to stay `as_stored`.
    """
    library = transformers(name)
    with _explaining(name):
        model = getattr(library, kind).from_pretrained(name, use_safetensors=True, trust_remote_code=False).eval()
        tokenizer = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    return tokenizer, model if as_stored else model.float()


def load_config(name: str) -> Any:
    library = transformers(name)
    with _explaining(name):
        return library.AutoConfig.from_pretrained(name, trust_remote_code=False)


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the Hugging Face model {name!r}: {str(error).splitlines()[0]}") from error
