"""Rewrite text in the latent space of a frozen autoencoder: encode, move the vector, decode.

Whatever this module does not export is private. Names load on first use, so importing it is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

_EXPORTS = {
    "Autoencoder": "autoencoders.base",
    "BackendError": "errors",
    "CosineLoss": "latent.losses",
    "FGIM": "latent.fgim",
    "FGIMResult": "ops.reference.fgim",
    "InputError": "errors",
    "Judge": "evaluation.judges",
    "MLP": "latent.mappings",
    "NeuralJudge": "evaluation.judges",
    "NeuralLanguageModel": "evaluation.perplexity",
    "NgramJudge": "evaluation.judges",
    "NgramLanguageModel": "evaluation.perplexity",
    "OffsetNet": "latent.mappings",
    "ResNet": "latent.mappings",
    "Rewrite": "rewriting.results",
    "Rewriter": "rewriting.rewriter",
    "compare": "evaluation.scores",
    "cosine_loss": "ops.cosine_loss",
    "evaluate": "evaluation.scores",
    "head": "latent.heads",
    "import_autoencoder": "compat._importing",
    "info": "rewriting.info",
    "instruction_sets": "ops.backends",
    "read_table": "text.records",
    "read_texts": "text.records",
    "reproduce": "experiments.reproduce",
    "rewrite_file": "rewriting.streaming",
    "stream_texts": "text.records",
    "sweep": "experiments.sweep",
    "train": "training.pipeline",
    "use_backend": "ops.backends",
}
__all__ = list(_EXPORTS)

if TYPE_CHECKING:
    from emb2emb_fast.autoencoders.base import Autoencoder as Autoencoder
    from emb2emb_fast.compat._importing import import_autoencoder as import_autoencoder
    from emb2emb_fast.errors import BackendError as BackendError
    from emb2emb_fast.errors import InputError as InputError
    from emb2emb_fast.evaluation.judges import Judge as Judge
    from emb2emb_fast.evaluation.judges import NeuralJudge as NeuralJudge
    from emb2emb_fast.evaluation.judges import NgramJudge as NgramJudge
    from emb2emb_fast.evaluation.perplexity import NeuralLanguageModel as NeuralLanguageModel
    from emb2emb_fast.evaluation.perplexity import NgramLanguageModel as NgramLanguageModel
    from emb2emb_fast.evaluation.scores import compare as compare
    from emb2emb_fast.evaluation.scores import evaluate as evaluate
    from emb2emb_fast.experiments.reproduce import reproduce as reproduce
    from emb2emb_fast.experiments.sweep import sweep as sweep
    from emb2emb_fast.latent.fgim import FGIM as FGIM
    from emb2emb_fast.latent.heads import head as head
    from emb2emb_fast.latent.losses import CosineLoss as CosineLoss
    from emb2emb_fast.latent.mappings import MLP as MLP
    from emb2emb_fast.latent.mappings import OffsetNet as OffsetNet
    from emb2emb_fast.latent.mappings import ResNet as ResNet
    from emb2emb_fast.ops.backends import instruction_sets as instruction_sets
    from emb2emb_fast.ops.backends import use_backend as use_backend
    from emb2emb_fast.ops.cosine_loss import cosine_loss as cosine_loss
    from emb2emb_fast.ops.reference.fgim import FGIMResult as FGIMResult
    from emb2emb_fast.rewriting.info import info as info
    from emb2emb_fast.rewriting.results import Rewrite as Rewrite
    from emb2emb_fast.rewriting.rewriter import Rewriter as Rewriter
    from emb2emb_fast.rewriting.streaming import rewrite_file as rewrite_file
    from emb2emb_fast.text.records import read_table as read_table
    from emb2emb_fast.text.records import read_texts as read_texts
    from emb2emb_fast.text.records import stream_texts as stream_texts
    from emb2emb_fast.training.pipeline import train as train


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
