"""Running an LSTM over given tokens, without gradients: pooled for an encoder, scored for a language model."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from emb2emb_fast.ops import backends, lstm_layout, native
from emb2emb_fast.ops.catalogue import FLOOR
from emb2emb_fast.ops.checks import check_count, check_ids, check_shape
from emb2emb_fast.ops.portable import lstm as portable
from emb2emb_fast.ops.reference import lstm as reference
from emb2emb_fast.ops.reference.lstm import LSTMWeights
from emb2emb_fast.ops.registration import register


def _check(weights: LSTMWeights, tokens: Tensor, lengths: Tensor, **more_ids: tuple[Tensor, int]) -> None:
    lstm_layout.check_lstm(weights)
    check_shape("tokens", tokens, "rows", "length")
    check_count("the tokens' length", tokens.shape[1], lstm_layout.MAX_TOKENS)
    check_shape("lengths", lengths, len(tokens))
    vocabulary, device = len(weights.embedding), weights.embedding.device
    check_ids(device, tokens=(tokens, vocabulary), lengths=(lengths, tokens.shape[1] + 1), **more_ids)


def _check_scoring(
    weights: LSTMWeights, tokens: Tensor, lengths: Tensor, gate_term: Tensor, projection: Tensor, targets: Tensor
) -> None:
    _check(weights, tokens, lengths, targets=(targets, len(weights.embedding)))
    check_shape("gate_term", gate_term, len(weights.weight_hh))
    check_shape("projection", projection, weights.embedding.shape[1], weights.weight_hh.shape[1])
    check_shape("targets", targets, *tokens.shape)


def _read(tokens: Tensor, lengths: Tensor, **arguments: Any) -> None:
    rows, length = tokens.shape
    tokens = tokens.contiguous()
    # Any order that puts like prefixes side by side serves, and byte strings sort fastest.
    order = torch.from_numpy(tokens.numpy().view(f"S{8 * length}")[:, 0].argsort())
    native.call(
        "lstm_read", rows=rows, length=length, tokens=tokens, lengths=lengths.contiguous(), order=order, **arguments
    )


def _pool_kernel(backend: str, weights: Sequence[Tensor], tokens: Tensor, lengths: Tensor, total: bool) -> Tensor:
    _check(LSTMWeights(*weights), tokens, lengths)
    if backend == FLOOR:
        return portable.lstm_pool(LSTMWeights(*lstm_layout.plain(weights)), tokens, lengths, total)
    cell = native.derived(lstm_layout.lay_out_cell, weights)
    pooled = tokens.new_zeros(len(tokens), cell["width"], dtype=torch.float32)
    outputs = {"total": pooled if total else None, "last": None if total else pooled}
    _read(tokens, lengths, **cell, **outputs, gate_term=None, readout=None, targets=None, scores=None)
    return pooled[:, : weights[0].shape[1]].contiguous()


def _lay_out_scorer(tensors: Sequence[Any]) -> native.Arguments:
    *_, embedding, projection = tensors
    return lstm_layout.lay_out_cell(tensors) | {"readout": native.pad(embedding @ projection, 1)}


def _score_kernel(
    backend: str,
    weights: Sequence[Tensor],
    tokens: Tensor,
    lengths: Tensor,
    gate_term: Tensor,
    projection: Tensor,
    targets: Tensor,
) -> Tensor:
    _check_scoring(LSTMWeights(*weights), tokens, lengths, gate_term, projection, targets)
    if backend == FLOOR:
        lstm = LSTMWeights(*lstm_layout.plain(weights))
        return portable.lstm_score(lstm, tokens, lengths, gate_term.float(), projection.float(), targets)
    scores = tokens.new_zeros(tokens.shape, dtype=torch.float32)
    scorer = native.derived(_lay_out_scorer, [*weights, projection])
    _read(
        tokens,
        lengths,
        **scorer,
        gate_term=lstm_layout.pad_gates(gate_term),
        targets=targets.contiguous(),
        scores=scores,
        last=None,
        total=None,
    )
    return scores


_pool = register(
    "lstm_pool",
    "(str backend, Tensor[] weights, Tensor tokens, Tensor lengths, bool total) -> Tensor",
    _pool_kernel,
    lambda backend, weights, tokens, *_: tokens.new_empty(tokens.shape[0], weights[0].shape[1], dtype=torch.float32),
)
_score = register(
    "lstm_score",
    "(str backend, Tensor[] weights, Tensor tokens, Tensor lengths, Tensor gate_term, Tensor projection,"
    " Tensor targets) -> Tensor",
    _score_kernel,
    lambda backend, weights, tokens, *_: tokens.new_empty(tokens.shape, dtype=torch.float32),
)


def lstm_pool(weights: LSTMWeights, tokens: Tensor, lengths: Tensor, total: bool) -> Tensor:
    """[B, H]: the sum of each row's first `lengths` states if `total`, or else the last of them."""
    if (backend := backends.choose("LSTM encoding", weights, gpu=(FLOOR,))) != "reference":
        return _pool(backend, list(weights), tokens, lengths, total).to(weights.weight_hh.dtype)
    _check(weights, tokens, lengths)
    with torch.no_grad():
        return reference.lstm_pool(weights, tokens, lengths, total)


def lstm_score(
    weights: LSTMWeights, tokens: Tensor, lengths: Tensor, gate_term: Tensor, projection: Tensor, targets: Tensor
) -> Tensor:
    """[B, T]: each projected state's product with its target's embedding, and 0 past a row's length."""
    arguments = tokens, lengths, gate_term, projection, targets
    if (backend := backends.choose("LSTM scoring", (*weights, gate_term, projection), gpu=(FLOOR,))) != "reference":
        return _score(backend, list(weights), *arguments)
    _check_scoring(weights, *arguments)
    with torch.no_grad():
        return reference.lstm_score(weights, *arguments)
