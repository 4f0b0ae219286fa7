"""What is installed, and what a model holds."""

from typing import Any

import torch

from emb2emb_fast import __version__
from emb2emb_fast.models.folder import find_folder
from emb2emb_fast.models.storage import load_model, stored_version
from emb2emb_fast.ops import backends
from emb2emb_fast.text.files import PathLike


def info(folder: PathLike | None = None, *, revision: str | None = None) -> dict[str, Any]:
    """Describe this installation and a model, as `emb2emb info --json` does.

    `folder` and `revision` are as for `Rewriter.load`. "backends" holds "cpu" if the C++ kernels were built.

    Example:
        >>> ef.info()["styles"]
        ['negative', 'positive']
    """
    model, sets = load_model(folder := find_folder(folder, revision)), backends.instruction_sets()
    return {
        "version": __version__,
        "torch": str(torch.__version__),
        "backends": backends.installed(),
        **({"load_failures": list(backends.load_failures.values())} if backends.load_failures else {}),
        "instruction_set": backends.kernels().name if sets else None,
        "instruction_sets": sets,
        "threads": torch.get_num_threads(),
        "model": str(folder),
        "format_version": stored_version(folder),
        "kind": model.config.kind,
        "autoencoder": model.autoencoder.config.kind,
        "styles": model.styles,
        "methods": list(model.config.methods),
        "editors": [method.editor for method in model.config.methods.values()],
        "language": model.config.text.language,
        "latent_size": model.autoencoder.latent_size,
        "vocabulary": len(model.vocabulary),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "training": model.config.training,
    }
