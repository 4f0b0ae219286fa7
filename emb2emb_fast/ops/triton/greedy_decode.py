"""A block of greedy steps. Each is a product with the LSTM's cell, the projection, and a product with an argmax.

B rows, H units, I numbers in an embedding, E features, V tokens. Every step lists the rows that go on, and the
next one takes its tiles from that list, so a finished row costs nothing and no state is moved. Neither gates nor
logits are stored, and nothing is derived from the weights.
"""

import torch
import triton
import triton.language as tl

from emb2emb_fast.ops.portable.greedy_decode import STEPS, Batch
from emb2emb_fast.ops.reference.lstm import DecoderWeights
from emb2emb_fast.ops.triton.tiles import LIST_BLOCK, Tile, add_product, append_rows, list_kernel, listed_rows, tanh

MOST_GRAPHED_ROWS = 16_384  # a graph keeps their states

_INFINITY = tl.constexpr(float("inf"))
_INFINITY_BITS = tl.constexpr(0x7F800000)
_LOW_BITS = tl.constexpr(0x7FFFFFFF)
_ALIGNMENT = 16  # Triton would compile each kernel again for a pointer that is not a multiple of this


@triton.jit
def cell_kernel(
    list_ptr: tl.tensor,
    count_ptr: tl.tensor,
    previous_ptr: tl.tensor,  # [B]
    hidden_ptr: tl.tensor,  # [B, H]
    next_hidden_ptr: tl.tensor,  # [B, H]
    memory_ptr: tl.tensor,  # [B, H]
    gate_term_ptr: tl.tensor,  # [B, 4H], or None
    weight_hh_ptr: tl.tensor,  # [4H, H]
    weight_ih_ptr: tl.tensor,  # [4H, I]
    bias_hh_ptr: tl.tensor,
    bias_ih_ptr: tl.tensor,
    embedding_ptr: tl.tensor,  # [V, I]
    width: tl.tensor,
    size: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    count = tl.load(count_ptr)
    if tl.program_id(0) * ROWS >= count:
        return
    row, has_row = listed_rows(list_ptr, count, ROWS)
    # A unit's four gates lie side by side, so that the tile holds all that its cells need.
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    gate = (column % 4 * width + column // 4).to(tl.int64)
    has_gate = column < 4 * width

    gates = tl.zeros([ROWS, COLUMNS], tl.float32)
    if gate_term_ptr is not None:  # first, or its addresses would hold registers through both products
        gates = tl.load(
            gate_term_ptr + row[:, None] * 4 * width + gate[None, :], has_row[:, None] & has_gate[None, :], 0
        )
    states = hidden_ptr + row * width
    recurrent = weight_hh_ptr + gate * width
    gates = add_product(gates, states, has_row, recurrent, has_gate, 1, width, DEPTH, PRECISION)
    inputs = embedding_ptr + tl.load(previous_ptr + row, has_row, 0) * size
    gates = add_product(gates, inputs, has_row, weight_ih_ptr + gate * size, has_gate, 1, size, DEPTH, PRECISION)
    gates += (tl.load(bias_hh_ptr + gate, has_gate, 0) + tl.load(bias_ih_ptr + gate, has_gate, 0))[None, :]

    even, odd = tl.split(tl.reshape(gates, [ROWS, COLUMNS // 4, 2, 2]))
    input_gate, candidate = tl.split(even)
    forget_gate, output_gate = tl.split(odd)
    unit = tl.program_id(1) * (COLUMNS // 4) + tl.arange(0, COLUMNS // 4)
    at = row[:, None] * width + unit[None, :]
    inside = has_row[:, None] & (unit[None, :] < width)
    memory = tl.sigmoid(forget_gate) * tl.load(memory_ptr + at, inside, 0) + tl.sigmoid(input_gate) * tanh(candidate)
    tl.debug_barrier()  # threads may hold the same unit, and all must have read its memory before one writes it
    tl.store(memory_ptr + at, memory, inside)
    tl.store(next_hidden_ptr + at, tl.sigmoid(output_gate) * tanh(memory), inside)


@triton.jit
def projection_kernel(
    list_ptr: tl.tensor,
    count_ptr: tl.tensor,
    hidden_ptr: tl.tensor,  # [B, H]
    projection_ptr: tl.tensor,  # [E, H]
    term_ptr: tl.tensor,  # [B, E], or None
    features_ptr: tl.tensor,  # [B, E]
    width: tl.tensor,
    size: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    count = tl.load(count_ptr)
    if tl.program_id(0) * ROWS >= count:
        return
    row, has_row = listed_rows(list_ptr, count, ROWS)
    feature = tl.program_id(1).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    weights = projection_ptr + feature * width
    total = add_product(total, hidden_ptr + row * width, has_row, weights, feature < size, 1, width, DEPTH, PRECISION)
    at = row[:, None] * size + feature[None, :]
    inside = has_row[:, None] & (feature[None, :] < size)
    if term_ptr is not None:
        total += tl.load(term_ptr + at, inside, 0)
    tl.store(features_ptr + at, total, inside)


@triton.jit
def argmax_kernel(
    list_ptr: tl.tensor,
    count_ptr: tl.tensor,
    features_ptr: tl.tensor,  # [B, E]
    output_ptr: tl.tensor,  # [V, E]
    bias_ptr: tl.tensor,  # [V]
    best_ptr: tl.tensor,  # [B], the least int64 on entry
    size: tl.tensor,
    vocabulary: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Each program offers the best of its tokens as one integer, which orders by logit and then by lowest token."""
    count = tl.load(count_ptr)
    if tl.program_id(0) * ROWS >= count:
        return
    row, has_row = listed_rows(list_ptr, count, ROWS)
    token = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    has_token = token < vocabulary
    logits = tl.zeros([ROWS, COLUMNS], tl.float32)
    weights = output_ptr + token.to(tl.int64) * size
    logits = add_product(logits, features_ptr + row * size, has_row, weights, has_token, 1, size, DEPTH, PRECISION)
    logits += tl.load(bias_ptr + token, has_token, 0)[None, :]
    logits = tl.where(logits == logits, logits, _INFINITY)  # NaN ends the row, as infinity does
    logits = tl.where(has_token[None, :], logits, -_INFINITY)

    peak = tl.max(logits, 1)
    winner = tl.min(tl.where(logits == peak[:, None], token[None, :], _LOW_BITS), 1)
    bits = peak.to(tl.int32, bitcast=True)
    rank = tl.where(bits < 0, bits ^ _LOW_BITS, bits)
    tl.atomic_max(best_ptr + row, rank.to(tl.int64) << 32 | (winner ^ _LOW_BITS), has_row, sem="relaxed")


@triton.jit(do_not_specialize=["end", "max_tokens"])
def write_kernel(
    list_ptr: tl.tensor,
    count_ptr: tl.tensor,
    next_list_ptr: tl.tensor,
    next_count_ptr: tl.tensor,
    best_ptr: tl.tensor,  # [B]
    previous_ptr: tl.tensor,  # [B]
    going_ptr: tl.tensor,  # [B]
    tokens_ptr: tl.tensor,  # [B, max_tokens + 1]
    lengths_ptr: tl.tensor,  # [B]
    end: tl.tensor,
    max_tokens: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row, has_row = listed_rows(list_ptr, tl.load(count_ptr), BLOCK)
    best = tl.load(best_ptr + row, has_row, 0)
    length = tl.load(lengths_ptr + row, has_row, 0)
    rank, token = best >> 32, ~best & _LOW_BITS
    writes = has_row & (token != end) & (rank < _INFINITY_BITS) & (rank >= -_INFINITY_BITS)
    going = writes & (length + 1 < max_tokens)
    tl.debug_barrier()  # as in cell_kernel, for the length
    tl.store(tokens_ptr + row * (max_tokens + 1) + length, token, writes)
    tl.store(lengths_ptr + row, length + 1, writes)
    tl.store(previous_ptr + row, token, writes)
    tl.store(going_ptr + row, going, has_row)
    append_rows(next_list_ptr, next_count_ptr, row, going)


def advance(batch: Batch, weights: DecoderWeights, end: int) -> None:
    """As `portable.greedy_decode.advance`, for contiguous tensors."""
    (rows, width), (vocabulary, size) = batch.hidden.shape, weights.output.shape
    tile, max_tokens = Tile.of(batch.hidden), batch.tokens.shape[1] - 1
    options = tile.options()
    by_row = (-(-rows // LIST_BLOCK),)
    padded = -(-rows // _ALIGNMENT) * _ALIGNMENT
    lists = batch.lengths.new_empty(STEPS + 1, padded, dtype=torch.int32)
    counts = lists.new_zeros(STEPS + 1, _ALIGNMENT)
    listed = list(zip(lists, counts, strict=True))
    bests = batch.lengths.new_full((STEPS, padded), torch.iinfo(torch.int64).min)
    projected = batch.hidden.new_empty(rows, size)
    hidden, next_hidden = batch.hidden, torch.empty_like(batch.hidden)  # STEPS is even, so they end where they began

    list_kernel[by_row](batch.going, *listed[0], rows, LIST_BLOCK)
    for live, next_live, best in zip(listed, listed[1:], bests, strict=False):
        cell_kernel[tile.grid(rows, 4 * width)](
            *live,
            *(batch.previous, hidden, next_hidden, batch.memory, batch.gate_term),
            *weights.lstm,
            *(width, weights.lstm.embedding.shape[1]),
            **options,
        )
        hidden, next_hidden = next_hidden, hidden
        features = projected
        if weights.projection is not None:
            projection_kernel[tile.grid(rows, size)](
                *live, hidden, weights.projection, batch.feature_term, projected, width, size, **options
            )
        elif batch.feature_term is not None:
            torch.add(hidden, batch.feature_term, out=projected)
        else:
            features = hidden
        argmax_kernel[tile.grid(rows, vocabulary)](
            *live, features, weights.output, weights.bias, best, size, vocabulary, **options
        )
        write_kernel[by_row](
            *live,
            *next_live,
            best,
            batch.previous,
            batch.going,
            batch.tokens,
            batch.lengths,
            end,
            max_tokens,
            LIST_BLOCK,
        )
