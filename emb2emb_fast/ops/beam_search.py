"""Batched beam search, over a whole text or in a blank between given tokens."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops import backends, lstm_layout, native
from emb2emb_fast.ops.catalogue import FLOOR
from emb2emb_fast.ops.checks import check_count, check_ids, check_shape
from emb2emb_fast.ops.portable import beam_search as portable
from emb2emb_fast.ops.reference import beam_search as reference
from emb2emb_fast.ops.reference.beam_search import Blanks
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights
from emb2emb_fast.ops.reference.search import Hypotheses
from emb2emb_fast.ops.registration import register

MAX_BEAM = 256


def _check(
    weights: DecoderWeights, state: DecoderState, blanks: Blanks, start: int, max_tokens: int, beam: int, results: int
) -> None:
    lstm_layout.check_decoder(weights, state, max_tokens, start)
    check_count("beam", beam, MAX_BEAM)
    check_count("results", results, MAX_BEAM)
    rows = len(state.hidden)
    shapes: list[list[int | str]] = [[rows, "P"], [rows], [rows], ["C"]]
    for name, tensor, shape in zip(blanks._fields, blanks, shapes, strict=True):
        check_shape(name, tensor, *shape)
    ranges = {name: (tensor, len(weights.output)) for name, tensor in blanks._asdict().items()}
    ranges["prefix_lengths"] = blanks.prefix_lengths, blanks.prefixes.shape[1] + 1
    check_ids(weights.output.device, **ranges)
    if not len(blanks.choices):
        raise InputError("choices must hold at least one token")


def _lay_out(tensors: Sequence[Any], count: int) -> native.Arguments:
    """`count` tells one set of choices from another, so that each keeps its own copy."""
    decoder, choices = lstm_layout.lay_out_decoder(tensors), tensors[-1]
    return decoder | {
        "padded_choices": native.padded_size(count),
        "choices": native.pad(choices, 0),
        "is_choice": torch.zeros_like(decoder["bias"], dtype=torch.bool).index_fill(0, choices, True),
        "choice_weight": native.pack(decoder["output"][choices]),
        "choice_bias": native.pad(decoder["bias"][choices], 0, value=-torch.inf),
    }


def _allocate(backend: str, weights: Any, state: Sequence[Any], blanks: Any, *options: Any) -> tuple[Tensor, ...]:
    hidden, (_, max_tokens, _, results, _) = state[0], options
    shape = hidden.shape[0], results
    return (
        hidden.new_zeros(*shape, max_tokens, dtype=torch.int64),
        hidden.new_zeros(shape, dtype=torch.int64),
        hidden.new_full(shape, -torch.inf, dtype=torch.float32),
    )


def _kernel(
    backend: str, weights: Sequence[Any], state: Sequence[Any], blanks: Sequence[Tensor], *options: Any
) -> tuple[Tensor, ...]:
    state, blanks = DecoderState(*state), Blanks(*blanks)
    _check(lstm_layout.unflatten(weights), state, blanks, *options[:-1])
    if backend != "cpu":
        decoder, state = lstm_layout.unflatten(lstm_layout.plain(weights)), DecoderState(*lstm_layout.plain(state))
        search = partial(portable.beam_search, decoder, state, blanks, *options)
        if backend == FLOOR:
            return tuple(search())
        return tuple(backends.attempt("beam search", backend, partial(search, graphed=True), search))

    found = Hypotheses(*_allocate(backend, weights, state, blanks, *options))
    native.call(
        "beam_search",
        **native.derived(_lay_out, [*weights, blanks.choices], len(blanks.choices)),
        **lstm_layout.lay_out_state(state),
        **dict(zip(("start_token", "max_tokens", "beam", "results", "floor"), options, strict=True)),
        prefixes=blanks.prefixes.contiguous(),
        prefix_length=blanks.prefixes.shape[1],
        prefix_lengths=blanks.prefix_lengths.contiguous(),
        closers=blanks.closers.contiguous(),
        **found._asdict(),
    )
    return tuple(found)


_search = register(
    "beam_search",
    "(str backend, Tensor?[] weights, Tensor?[] state, Tensor[] blanks, int start, int max_tokens, int beam,"
    " int results, float floor) -> (Tensor, Tensor, Tensor)",
    _kernel,
    _allocate,
)


def beam_search(
    weights: DecoderWeights,
    state: DecoderState,
    blanks: Blanks,
    start: int,
    max_tokens: int,
    beam: int,
    results: int = 1,
    floor: float = -1e30,
) -> Hypotheses:
    """The `results` likeliest ways to fill each row's blank; see the reference for the scores."""
    tensors, options = lstm_layout.flatten(weights), (start, max_tokens, beam, results)
    # torch.compile may make graphs of its own, whose memory must hold nothing that outlives the call.
    gpu = (FLOOR,) if torch.compiler.is_compiling() else ("graph", FLOOR)
    backend = backends.choose("beam search", (*state, *tensors), gpu=gpu)
    if backend != "reference":
        return Hypotheses(*_search(backend, tensors, list(state), list(blanks), *options, floor))
    _check(weights, state, blanks, *options)
    with torch.no_grad():
        return reference.beam_search(weights, state, blanks, *options, floor)
