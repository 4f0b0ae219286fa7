"""Fetching a model folder from the Hugging Face Hub."""

import re
from collections.abc import Sequence
from pathlib import Path

from emb2emb_fast.errors import InputError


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
