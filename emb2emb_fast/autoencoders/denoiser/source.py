"""Finding a base on the Hugging Face Hub or in a folder, and loading it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from emb2emb_fast import huggingface
from emb2emb_fast.autoencoders.denoiser.families import check_family
from emb2emb_fast.errors import InputError

DEFAULT_BASE = "facebook/bart-base", "aadd2ab0ae0c8268c7c9693540e9904811f36177"

_USER = "a model on a pretrained denoiser"


def pinned(given: str) -> tuple[str, str | None]:
    """For "owner/name" or "owner/name@revision", the name and its commit. For a folder, its whole path and None."""
    from huggingface_hub import hf_hub_download

    if not given or given == DEFAULT_BASE[0]:
        return DEFAULT_BASE
    if Path(given).is_dir():
        return str(Path(given).resolve()), None
    name, _, revision = given.partition("@")
    try:
        return name, Path(hf_hub_download(name, "config.json", revision=revision or None)).parent.name
    except Exception as error:  # its own, or those of whichever HTTP library its version uses
        raise InputError(f"there is no folder {given}, and the Hugging Face Hub gave none: {_cause(error)}") from error


def load_network(name: str, revision: str | None) -> Any:
    """The `transformers` model, frozen and in float32."""
    library = huggingface.transformers(_USER)
    config = _fetch(library.AutoConfig, name, revision)
    check_family(name, config.model_type)
    with _without_bars(library) if _is_cached(name, revision) else nullcontext():  # only a download is worth one
        network = _fetch(library.AutoModelForSeq2SeqLM, name, revision, use_safetensors=True)
    return network.float().eval().requires_grad_(False)


def load_tokenizer(name: str, revision: str | None) -> str:
    """As the `tokenizers` library writes it."""
    tokenizer = _fetch(huggingface.transformers(_USER).AutoTokenizer, name, revision).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer.to_str()


def fingerprint(network: Any) -> str:
    """Enough of the weights to tell one base from another."""
    sample = network.get_input_embeddings().weight[:256]
    return hashlib.sha256(sample.numpy(force=True).tobytes()).hexdigest()[:16]


@contextmanager
def _without_bars(library: Any) -> Iterator[None]:
    had_bars = library.logging.is_progress_bar_enabled()
    library.logging.disable_progress_bar()
    try:
        yield
    finally:
        if had_bars:
            library.logging.enable_progress_bar()


def _is_cached(name: str, revision: str | None) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return revision is None or isinstance(try_to_load_from_cache(name, "model.safetensors", revision=revision), str)


def _fetch(kind: Any, name: str, revision: str | None, **options: object) -> Any:
    if revision is None and not Path(name).is_dir():
        raise InputError(f"the base's folder {name} is missing; put it back, or give its new path in config.json")
    try:
        return kind.from_pretrained(name, revision=revision, trust_remote_code=False, **options)
    except Exception as error:  # as in `pinned`
        advice = f"; go online once, or copy to HF_HOME the cache that `hf download {name} --revision {revision}` makes"
        raise InputError(f"cannot load the base {name} ({_cause(error)}){advice if revision else ''}") from error


def _cause(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
