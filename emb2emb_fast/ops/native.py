"""Calling the CPU kernels: the layouts of csrc/kernels.h, and copies derived from weights."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.weak import WeakIdKeyDictionary

from emb2emb_fast.ops import backends

Arguments = dict[str, Any]

# Each entry lives as long as the weight that it hangs on.
_derived = WeakIdKeyDictionary()


def call(kernel: str, **arguments: Any) -> None:
    # A new Python thread has its own OpenMP setting, so the count is passed on every call.
    getattr(backends.kernels(), kernel)(torch.get_num_threads(), **arguments)


def product(a: Tensor, b: Tensor, add_to: Tensor | None = None) -> Tensor:
    """a @ b in float32 whatever the autocast, or that added to `add_to` in place.

    On an AMD processor with AVX-512, a small batch is about twice as fast in our own kernel as in MKL.
    """
    out = a.new_empty(len(a), b.shape[1]) if add_to is None else add_to
    least, _, most = sorted((*a.shape, b.shape[1]))
    if not (backends.extension.is_amd and backends.kernels().lanes == 16 and 16 <= least <= 256 and most <= 2048):
        return torch.mm(a, b, out=out) if add_to is None else out.addmm_(a, b)
    x, y, to = (a, b, out) if b.stride(1) == 1 else (b.t(), a.t(), out.t())
    call("strided_product", rows=len(x), depth=len(y), columns=y.shape[1], a=x, b=y, out=to, add=add_to is not None)
    return out


def plain(tensor: Tensor) -> Tensor:
    """Contiguous float32, as the kernels read it."""
    return tensor.float().contiguous()


def padded_size(size: int) -> int:
    panel: int = backends.kernels().panel
    return -(-size // panel) * panel


def pad(tensor: Tensor, *dims: int, value: float = 0.0) -> Tensor:
    """Fill out each of `dims` to a whole number of panels."""
    panel = backends.kernels().panel
    if all(tensor.shape[dim] % panel == 0 for dim in dims):
        return tensor.contiguous()
    amounts = [0] * (2 * tensor.dim())
    for dim in dims:
        amounts[-1 - 2 * (dim % tensor.dim())] = padded_size(tensor.shape[dim]) - tensor.shape[dim]
    if not tensor.numel():  # torch 2.4 cannot pad it
        return tensor.new_empty([size + more for size, more in zip(tensor.shape, amounts[::-2], strict=True)])
    return F.pad(tensor, amounts, value=value).contiguous()


def pack(weight: Tensor) -> Tensor:
    """Lay out a Linear's weight [columns, depth] for the kernels' dense product."""
    return pad(weight, 0).view(-1, backends.kernels().panel, weight.shape[1]).transpose(1, 2).contiguous()


def space_rows(matrix: Tensor) -> Tensor:
    """Lay out a matrix for the kernels' sparse product."""
    return F.pad(pad(matrix, 0, 1), (0, backends.extension.row_padding))


def derived(
    build: Callable[..., Arguments], sources: Sequence[Tensor | None], *options: Hashable, anchor: Tensor | None = None
) -> Arguments:
    """Return `build(sources, *options)`, reusing the last result while the sources hold the same bytes.

    Nothing cheaper is safe: an edit through `.data` changes a weight without raising its `_version`.
    The result lives as long as `anchor`, which is by default the first source.
    """
    distinct = {id(source): source.contiguous() for source in sources if source is not None}
    layout = [
        source if source is None else (list(distinct).index(id(source)), source.shape, source.dtype)
        for source in sources
    ]
    entries = _derived.setdefault(sources[0] if anchor is None else anchor, {})
    key = build, backends.kernels().panel, options
    if (entry := entries.get(key)) and entry[0] == layout:
        pairs = [(a.data_ptr(), b.data_ptr(), a.nbytes) for a, b in zip(distinct.values(), entry[1], strict=True)]
        if backends.extension.same_bytes(pairs, torch.get_num_threads()):
            return entry[2]

    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        copies = {identity: source.detach().clone() for identity, source in distinct.items()}
        floats = {identity: copy.float() if copy.is_floating_point() else copy for identity, copy in copies.items()}
        built = build([floats.get(id(source)) for source in sources], *options)
    entries[key] = layout, list(copies.values()), built
    return built
