# The public names. __init__.py loads each from here on first use.

from .autoencoders.base import Autoencoder as Autoencoder
from .compat._importing import import_autoencoder as import_autoencoder
from .errors import BackendError as BackendError
from .errors import InputError as InputError
from .evaluation.judges import Judge as Judge
from .evaluation.judges import NeuralJudge as NeuralJudge
from .evaluation.judges import NgramJudge as NgramJudge
from .evaluation.perplexity import NeuralLanguageModel as NeuralLanguageModel
from .evaluation.perplexity import NgramLanguageModel as NgramLanguageModel
from .evaluation.scores import compare as compare
from .evaluation.scores import evaluate as evaluate
from .experiments.reproduce import reproduce as reproduce
from .experiments.sweep import sweep as sweep
from .latent.fgim import FGIM as FGIM
from .latent.heads import head as head
from .latent.losses import CosineLoss as CosineLoss
from .latent.mappings import MLP as MLP
from .latent.mappings import OffsetNet as OffsetNet
from .latent.mappings import ResNet as ResNet
from .models.sharing import upload as upload
from .ops.backends import instruction_sets as instruction_sets
from .ops.backends import use_backend as use_backend
from .ops.cosine_loss import cosine_loss as cosine_loss
from .ops.reference.fgim import FGIMResult as FGIMResult
from .rewriting.info import info as info
from .rewriting.protocols import Candidate as Candidate
from .rewriting.protocols import Checker as Checker
from .rewriting.protocols import Editor as Editor
from .rewriting.protocols import Options as Options
from .rewriting.protocols import Reading as Reading
from .rewriting.protocols import Stance as Stance
from .rewriting.protocols import Verdict as Verdict
from .rewriting.results import Rewrite as Rewrite
from .rewriting.rewriter import Rewriter as Rewriter
from .rewriting.streaming import rewrite_file as rewrite_file
from .rewriting.targets import Target as Target
from .text.edits import Edit as Edit
from .text.passages import Passage as Passage
from .text.records import read_table as read_table
from .text.records import read_texts as read_texts
from .text.records import stream_texts as stream_texts
from .training.pipeline import train as train
from .training.refitting import MappingRefitter as MappingRefitter

__version__: str
