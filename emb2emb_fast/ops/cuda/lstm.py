import torch
from torch import Tensor

from emb2emb_fast.ops import gpu
from emb2emb_fast.ops.cuda.launch import SHARED_FLOATS, launch
from emb2emb_fast.ops.native import Arguments, plain
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, LSTMWeights

_SLOTS = 8  # kSlots in kernels.h
_THREADS = 256
_BLOCKS_A_MULTIPROCESSOR = 2


def fits(weights: LSTMWeights, projection: Tensor | None = None) -> bool:
    """Whether a block's states fit in shared memory."""
    features = 0 if projection is None else projection.shape[0]
    return (3 * weights.weight_hh.shape[-1] + features) * _SLOTS <= SHARED_FLOATS


def pool(weights: LSTMWeights, tokens: Tensor, lengths: Tensor, total: bool) -> Tensor:
    rows, length = tokens.shape
    with gpu.on_device_of(tokens):
        pooled = tokens.new_zeros(rows, weights.weight_hh.shape[1], dtype=torch.float32)
        batch = {"tokens": tokens.contiguous(), "lengths": lengths.contiguous(), "order": (-lengths).argsort()}
        arguments = _cell(weights) | batch | {"rows": rows, "length": length, "total": total, "pooled": pooled}
        launch("lstm_pool", tokens, -(-rows // _SLOTS), _THREADS, **arguments)
    return pooled


def decode(weights: DecoderWeights, state: DecoderState, **arguments: object) -> None:
    """Fill the zeroed `tokens` and `lengths` among the arguments."""
    rows = len(hidden := state.hidden)
    multiprocessors = torch.cuda.get_device_properties(hidden.device).multi_processor_count if hidden.is_cuda else 1
    with gpu.on_device_of(hidden):
        launch(
            "greedy_decode",
            hidden,
            min(-(-rows // _SLOTS), _BLOCKS_A_MULTIPROCESSOR * multiprocessors),
            _THREADS,
            **_cell(weights.lstm),
            **{name: None if tensor is None else plain(tensor) for name, tensor in state._asdict().items()},
            **arguments,
            rows=rows,
            features=weights.output.shape[1],
            projection=None if weights.projection is None else plain(weights.projection.t()),
            output=plain(weights.output.t()),
            bias=plain(weights.bias),
            taken=hidden.new_zeros(1, dtype=torch.int32),
        )


def _cell(weights: LSTMWeights) -> Arguments:
    recurrent, inputs, bias_hh, bias_ih, embedding = (tensor.float() for tensor in weights)
    table = torch.addmm(bias_hh + bias_ih, embedding, inputs.t())
    return {"width": recurrent.shape[1], "vocabulary": len(table), "table": table, "recurrent": plain(recurrent.t())}
