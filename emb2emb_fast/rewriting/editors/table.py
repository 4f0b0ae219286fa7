"""The editors that a folder, or `method=`, can name."""

from collections.abc import Callable

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import MethodConfig
from emb2emb_fast.rewriting.editors.blank_fill.editor import BlankFill
from emb2emb_fast.rewriting.editors.climb import Climb
from emb2emb_fast.rewriting.editors.guided import Guided
from emb2emb_fast.rewriting.editors.latent_move import LatentMove
from emb2emb_fast.rewriting.editors.pretrained.editor import Pretrained
from emb2emb_fast.rewriting.editors.transduce import Transduce
from emb2emb_fast.rewriting.parts import StoredSettings
from emb2emb_fast.rewriting.protocols import Editor

EDITORS: dict[str, Callable[[Model, StoredSettings], Editor]] = {
    "blank-fill": BlankFill,
    "climb": Climb,
    "guided": Guided,
    "latent-move": LatentMove,
    "pretrained": Pretrained,
    "transduce": Transduce,
}


def find_method(model: Model, name: str) -> MethodConfig:
    """One of the model's methods. An editor's name means the first method that uses it, or else its defaults."""
    methods = model.config.methods
    if name not in methods and name not in EDITORS:
        raise InputError(f"unknown method {name!r}; this model has {', '.join(methods)}")
    using_it = (method for method in methods.values() if method.editor == name)
    return methods.get(name) or next(using_it, MethodConfig(name, {}))


def new_editor(model: Model, method: MethodConfig) -> Editor:
    if method.editor not in EDITORS:
        raise InputError(f"this release has no editor {method.editor!r}")
    return EDITORS[method.editor](model, method.settings)
