"""What is installed, and what a model holds."""

from typing import Any

import torch

from emb2emb_fast import __version__
from emb2emb_fast.ops import backends
from emb2emb_fast.rewriting import folder as storage
from emb2emb_fast.rewriting.methods import METHODS
from emb2emb_fast.text.files import PathLike


def info(folder: PathLike | None = None) -> dict[str, Any]:
    """Describe this installation and a model folder, by default the bundled one."""
    folder = storage.BUNDLED if folder is None else folder
    model, sets = storage.load_model(folder), backends.instruction_sets()
    return {
        "version": __version__,
        "torch": str(torch.__version__),
        "backends": ["cpu", "reference"] if sets else ["reference"],
        "instruction_set": backends.kernels().name if sets else None,
        "instruction_sets": sets,
        "threads": torch.get_num_threads(),
        "model": str(folder),
        "format_version": storage.FORMAT_VERSION,
        "styles": model.config.styles,
        "methods": list(METHODS),
        "latent_size": model.autoencoder.latent_size,
        "vocabulary": len(model.tokenizer),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "training": model.config.training,
    }
