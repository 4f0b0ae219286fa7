"""FGIM under torch.compile: one opaque operation, which runs the eager search.

A compiled graph holds no Python object, so it names its FGIM by a key.
"""

import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from emb2emb_fast.latent.targets import as_tensor, widest_dtype
from emb2emb_fast.ops.reference.fgim import Found, new_found
from emb2emb_fast.ops.registration import register

EagerSearch = Callable[[Tensor, object, Tensor | None, Mapping[str, Tensor]], Found]

_searches: dict[str, weakref.WeakMethod[EagerSearch]] = {}


def new_key(method: EagerSearch) -> str:
    """The key lasts as long as the method's object."""
    key = uuid.uuid4().hex
    _searches[key] = weakref.WeakMethod(method, lambda _: _searches.pop(key))
    return key


def search(
    key: str, z: Tensor, target: object, source: Tensor | None, context: Mapping[str, Tensor], weights: Sequence[Tensor]
) -> Found:
    """`weights` only tell the compiler what the search reads."""
    word, number, tensor = "", None, None
    if isinstance(target, str):
        word = target
    elif isinstance(target, (int, float)):
        number = target
    else:
        tensor = as_tensor(target, widest_dtype(z))
    return Found(*_operation(key, z, word, number, tensor, source, " ".join(context), list(context.values()), weights))


def _run_eagerly(
    key: str,
    z: Tensor,
    word: str,
    number: float | None,
    tensor: Tensor | None,
    source: Tensor | None,
    names: str,
    context: list[Tensor],
    weights: list[Tensor],
) -> tuple[Tensor, ...]:
    """The target is one of `word`, `number` and `tensor`."""
    method = _searches[key]() if key in _searches else None
    if method is None:
        raise RuntimeError("this graph calls an FGIM that was deleted, or that belongs to another process")
    target = word or (tensor if number is None else number)
    found = method(z, target, source, dict(zip(names.split(), context, strict=True)))
    return tuple(part.contiguous() for part in found)


def _empty_answer(key: str, z: Tensor, *_: object) -> tuple[Tensor, ...]:
    found, wide = new_found(z), torch.promote_types(z.dtype, torch.float32)
    return z.new_empty(z.shape), *found[1:4], found.confidence.to(wide), found.distance.to(wide)


_operation = register(
    "fgim",
    "(str key, Tensor z, str word, Scalar? number, Tensor? tensor, Tensor? source, str names, Tensor[] context,"
    " Tensor[] weights) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    _run_eagerly,
    _empty_answer,
)
