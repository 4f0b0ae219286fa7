"""What is installed, and what a model holds."""

from typing import Any

import torch

from emb2emb_fast import __version__
from emb2emb_fast.ops import backends
from emb2emb_fast.rewriting.folder import FORMAT_VERSION, find_folder
from emb2emb_fast.rewriting.storage import load_model
from emb2emb_fast.text.files import PathLike


def info(folder: PathLike | None = None) -> dict[str, Any]:
    """Describe this installation and a model folder, by default the bundled one."""
    model, sets = load_model(folder := find_folder(folder)), backends.instruction_sets()
    return {
        "version": __version__,
        "torch": str(torch.__version__),
        "backends": backends.installed(),
        **({"load_failures": list(backends.load_failures.values())} if backends.load_failures else {}),
        "instruction_set": backends.kernels().name if sets else None,
        "instruction_sets": sets,
        "threads": torch.get_num_threads(),
        "model": str(folder),
        "format_version": FORMAT_VERSION,
        "kind": model.config.kind,
        "autoencoder": model.config.autoencoder.kind,
        "styles": model.styles,
        "methods": list(model.methods),
        "latent_size": model.autoencoder.latent_size,
        "vocabulary": len(model.tokenizer),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "training": model.config.training,
    }
