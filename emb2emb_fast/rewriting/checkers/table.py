"""The checkers that a folder can name."""

from collections.abc import Callable

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import CheckerConfig
from emb2emb_fast.rewriting.checkers.clauses import ClauseChecker
from emb2emb_fast.rewriting.checkers.cosine import CosineChecker
from emb2emb_fast.rewriting.checkers.rated import RatedChecker
from emb2emb_fast.rewriting.checkers.sides import SidesChecker
from emb2emb_fast.rewriting.checkers.trained import TrainedChecker
from emb2emb_fast.rewriting.parts import StoredSettings
from emb2emb_fast.rewriting.protocols import Checker

CHECKERS: dict[str, Callable[[Model, StoredSettings], Checker]] = {
    "clauses": ClauseChecker,
    "cosine": CosineChecker,
    "trained": TrainedChecker,
    "rated": RatedChecker,
    "sides": SidesChecker,
}


def new_checker(model: Model, config: CheckerConfig) -> Checker:
    if config.kind not in CHECKERS:
        raise InputError(f"this release has no checker {config.kind!r}")
    return CHECKERS[config.kind](model, config.settings)
