"""Decides whether FGIM steps through the Gram matrix W W^T of its first layer, and makes that matrix.

It makes each step cheaper, but costs as much as hundreds of them. Costs here are counts of multiplications.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from emb2emb_fast.ops import backends, native
from emb2emb_fast.ops.reference.fgim import Found, Problem

MAX_UNITS = 8192  # the matrix then takes 256 MB
_LAYING_OUT = 1.2e7  # the work in Python around a new matrix
_NEGLIGIBLE = 4e6
# Weights that have never been seen to change get a matrix of up to this cost at once.
_FIRST_CREDIT = 7e8
_SAMPLES = 16
_CACHED_UNITS = 2048  # a larger matrix is read from main memory
_NEW_NUMBER = 60  # writing one into fresh memory

_ledgers = WeakIdKeyDictionary()


@dataclass
class _Ledger:
    """What calls on one network have shown. Savings add up while the weights stay, and buy the matrix when they can."""

    sample: list[list[float]] = field(default_factory=list)
    credit: float = _FIRST_CREDIT
    steps: float = 8  # a row took this many in the last call that was counted
    paid: bool = False


class Account:
    """One call's dealings with the ledger of the network that holds `anchor`."""

    def __init__(self, anchor: Tensor, weights: Sequence[Tensor]) -> None:
        self._anchor = anchor if anchor._base is None else anchor._base
        self._ledger = ledger = _ledgers.get(self._anchor) or _ledgers.setdefault(self._anchor, _Ledger())
        # A sample can miss a change, which costs only time: `tables` compares every byte.
        sample = [weight.reshape(-1)[:: weight.numel() // _SAMPLES | 1].tolist() for weight in weights]
        self._changed = bool(ledger.sample) and sample != ledger.sample
        ledger.sample = sample
        if self._changed:
            ledger.credit, ledger.paid = 0, False

    def pays(self, rows: int, units: int, dim: int, relu: bool) -> bool:
        """`relu` says that a step would need only the matrix's rows of the units that flip."""
        ledger = self._ledger
        if relu:
            saving = rows * units * (1.1 * ledger.steps * dim - (0.7 if units <= _CACHED_UNITS else 1.5) * units)
        else:
            saving = rows * units * ((2 * ledger.steps - 1) * dim - ledger.steps * units) - 2 * _NEGLIGIBLE
        if units > MAX_UNITS or saving < -_NEGLIGIBLE:
            return False
        ledger.credit += max(saving, 0)
        cost = units * units * dim / 2 + _NEW_NUMBER * units * (units + dim) + _LAYING_OUT
        ledger.paid = ledger.paid or ledger.credit >= cost
        return ledger.paid

    def tables(
        self, build: Callable[..., native.Arguments], sources: Sequence[Tensor | None], *options: Hashable
    ) -> native.Arguments:
        """`build(sources, *options)`, which is kept for the next call unless the weights are on the move."""
        if self._changed:
            return build(sources, *options)
        return native.derived(build, sources, *options, anchor=self._anchor)

    def count_steps(self, found: Found, problem: Problem) -> None:
        """Fixed weights with a matrix keep it, so that the same call gives the same bits."""
        if len(found.steps) and (self._changed or not self._ledger.paid):
            settings = problem.settings
            rung = found.weight_index.numpy().copy()
            rung[~found.success.numpy()] = len(settings.weights) - 1
            self._ledger.steps = float((found.steps.numpy() + settings.max_steps * rung).mean())


def gram_matrix(weight: Tensor) -> Tensor:
    """From [units, a padded size], with whole rows, to W W^T, spaced."""
    units, depth = weight.shape
    gram = weight.new_empty(units, native.padded_size(units) + backends.extension.row_padding)
    native.call("gram", rows=units, depth=depth, matrix=weight, gram=gram)
    return gram
