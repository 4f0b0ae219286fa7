"""Moving a model folder's files from and to the Hugging Face Hub."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from emb2emb_fast.errors import InputError

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_hub_name(name: object) -> bool:
    """Whether this reads as "owner/name", and not as a path that lies in a folder here."""
    return isinstance(name, str) and bool(HUB_NAME.fullmatch(name)) and not Path(name).parent.exists()


def download(name: str, files: Sequence[str], revision: str | None = None) -> Path:
    """The cached folder that holds these files of a Hub repository, at a branch, a tag or a commit."""
    from huggingface_hub import snapshot_download

    at = "" if revision is None else f" at the revision {revision!r}"
    with _explaining(f"there is no model folder at {name}, and the Hugging Face Hub gave none{at}"):
        return Path(snapshot_download(name, allow_patterns=list(files), revision=revision))


def commit(name: str, files: Mapping[str, Path | bytes], public: bool, overwrite: bool) -> str:
    """Put the files in a repository, which is made if need be, and return the commit's hash."""
    from huggingface_hub import CommitOperationAdd, HfApi, get_token

    with _explaining(f"cannot upload to {name}"):
        if get_token() is None:
            raise InputError("there is no token; run 'hf auth login', or set HF_TOKEN")
        api = HfApi()
        api.create_repo(name, private=not public, exist_ok=True)
        repository = api.model_info(name)
        if public and repository.private:
            raise InputError("it is private; make it public on the Hub, or leave out public=True (--public)")
        if not public and not repository.private:
            raise InputError("it is public; pass public=True (--public) if anyone may see this model")
        taken = [file.rfilename for file in repository.siblings or () if file.rfilename in files]
        if taken and not overwrite:
            raise InputError(f"it already holds {', '.join(taken)}; pass overwrite=True (--overwrite) to replace that")
        additions = [CommitOperationAdd(path, content) for path, content in files.items()]
        return api.create_commit(name, additions, commit_message="Upload an emb2emb_fast model").oid


@contextmanager
def _explaining(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub client's own, or those of whichever HTTP library its version uses
        lines = str(error).strip().splitlines() or [type(error).__name__]
        cause = getattr(error, "server_message", None) or lines[0]
        raise InputError(f"{failure}: {' '.join(cause.split())}") from error
