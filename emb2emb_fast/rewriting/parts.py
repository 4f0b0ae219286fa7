"""What editors and checkers share: taking their model and stored settings, and making a candidate of a draft."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.base import Model
from emb2emb_fast.rewriting.protocols import Candidate
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.drafts import Draft
from emb2emb_fast.text.passages import Passage
from emb2emb_fast.text.spelling import spell

StoredSettings = Mapping[str, object]
# A folder may come from anyone, so every setting has bounds.
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=1)]
Few = Annotated[int, Meta(ge=1, le=32)]
Many = Annotated[int, Meta(ge=1, le=256)]

_Model = TypeVar("_Model", bound=Model)


def required(model: Model, kind: type[_Model], what: str) -> _Model:
    if not isinstance(model, kind):
        raise InputError(f"this model does not suit the method, which needs {what}")
    return model


def style_of(targets: Sequence[Target]) -> int:
    """For a model with one aspect and no degrees. Plain pairs have no target, and count as one style."""
    if any(target.is_graded for target in targets):
        raise InputError("this model has no degrees between its styles; name a style")
    return targets[0].style if targets else 0


def stored(settings: msgspec.Struct) -> dict[str, object]:
    """Every value, defaults included, so that a later release's defaults change no folder."""
    return msgspec.to_builtins(settings)


def candidate(model: Model, passage: Passage, draft: Draft, score: float = 0.0) -> Candidate:
    """The draft in its author's spelling, with what is protected back in place."""
    return Candidate(spell(passage, draft, model.config.text, model.vocabulary.words), score)
