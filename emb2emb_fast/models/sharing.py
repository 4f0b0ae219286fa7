"""Uploading a model folder to the Hugging Face Hub."""

from pathlib import Path

from emb2emb_fast.errors import InputError
from emb2emb_fast.models import hub
from emb2emb_fast.models.card import CARD, new_card
from emb2emb_fast.models.folder import checked_files
from emb2emb_fast.models.storage import load_model
from emb2emb_fast.text.files import PathLike


def upload(folder: PathLike, name: str, *, public: bool = False, overwrite: bool = False) -> str:
    """Upload a model folder's three files and its card to the Hugging Face Hub, in one commit, and nothing else.

    It needs a token that may write, from `hf auth login` or `HF_TOKEN`. The files hold the words of the training text.

    Args:
        folder: What `train` or `Rewriter.save` wrote. If it has no README.md, a card is made for it.
        name: The repository, as "owner/name". It is made if there is none.
        public: Whether anyone may see it. Without this, a new repository is private and a public one is refused.
        overwrite: Replace files of the same names. The repository's history keeps the old ones.

    Returns:
        The commit's hash, which `Rewriter.load` takes as `revision`.

    Example:
        >>> revision = ef.upload("model", "owner/name")  # doctest: +SKIP
        >>> rewriter = ef.Rewriter.load("owner/name", revision=revision)  # doctest: +SKIP
    """
    if not hub.HUB_NAME.fullmatch(name):
        raise InputError(f"a name on the Hub reads owner/name, got {name!r}")
    path = Path(folder)
    files = checked_files(path)
    card = path / CARD if (path / CARD).is_file() else new_card(load_model(path))
    return hub.commit(name, {**files, CARD: card}, public, overwrite)
