"""Greedy decoding and beam search, on random decoders of the bundled model's size and of the paper's."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops import backends
from emb2emb_fast.ops.beam_search import beam_search
from emb2emb_fast.ops.greedy_decode import greedy_decode
from emb2emb_fast.ops.reference.beam_search import Blanks
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, LSTMWeights, decoder_logits, decoder_step
from emb2emb_fast.selfcheck.problems import Case, Problem, Results, require, require_close

_START, _END = 1, 2
_ENDING_SHARE = 0.1  # of the rows at each step, much as with real sentences
_TIE = 1e-3  # a token this near to the best logit may be chosen


class Sizes(NamedTuple):
    vocabulary: int
    embedding: int
    width: int
    is_fed: bool  # z reaches the decoder at every step


_BUNDLED = Sizes(4000, 128, 256, True)
_PAPER = Sizes(30_000, 300, 1024, False)


def _decoder(sizes: Sizes, rows: int) -> tuple[DecoderWeights, DecoderState]:
    vocabulary, size, width, is_fed = sizes
    recurrent = torch.randn(4 * width, width) / width**0.5
    entering = torch.randn(4 * width, size) / size**0.5
    lstm = LSTMWeights(
        recurrent, entering, torch.randn(4 * width), torch.randn(4 * width), torch.randn(vocabulary, size)
    )
    hidden = torch.randn(rows, width).tanh()
    memory = torch.randn(rows, width)
    bias = torch.randn(vocabulary) / 10
    if is_fed:
        weights = DecoderWeights(lstm, torch.randn(size, width) / width**0.5, lstm.embedding, bias)
        state = DecoderState(hidden, memory, torch.randn(rows, 4 * width), torch.randn(rows, size) / 10)
    else:
        weights = DecoderWeights(lstm, None, torch.randn(vocabulary, width) / width**0.5, bias)
        state = DecoderState(hidden, memory, None, None)
    logits = decoder_logits(weights, decoder_step(weights, state, torch.randint(vocabulary, (rows,))))
    bias[_END] += (logits.amax(1) - logits[:, _END]).quantile(_ENDING_SHARE)
    return weights, state


def _greedy(sizes: Sizes, rows: int, max_tokens: int = 24) -> Problem:
    weights, state = _decoder(sizes, rows)

    def verify(results: Results) -> None:
        """The reference reads the kernel's own tokens, so that a near tie cannot part the two."""
        tokens, lengths = results
        require(((tokens >= 0) & (tokens < sizes.vocabulary) & (tokens != _END)).all(), "a token is out of range")
        require(((lengths >= 0) & (lengths <= max_tokens)).all(), "a length is out of range")
        own, previous = state, torch.full_like(lengths, _START)
        for position, written in enumerate(tokens.unbind(1)):
            own = decoder_step(weights, own, previous)
            logits = decoder_logits(weights, own)
            previous = written.masked_fill(lengths == position, _END)
            is_best = logits.amax(1) - logits.gather(1, previous[:, None])[:, 0] < _TIE
            require((is_best | (lengths < position)).all(), f"token {position} is not the likeliest")
            require(((written == 0) | (lengths > position)).all(), "a token follows the end")

    run = partial(greedy_decode, weights, state, _START, _END, max_tokens)
    return Problem(f"{rows} rows of {sizes.width} units", run, verify)


def _beam(sizes: Sizes, rows: int, max_tokens: int = 4) -> Problem:
    weights, state = _decoder(sizes, rows)
    prefixes = torch.randint(sizes.vocabulary, (rows, 12))
    closers = torch.randint(sizes.vocabulary, (rows,))
    blanks = Blanks(prefixes, torch.randint(13, (rows,)), closers, torch.arange(3, sizes.vocabulary))
    run = partial(beam_search, weights, state, blanks, _START, max_tokens, beam=4, results=6)
    with backends.forcing("reference"):
        expected = run()

    def verify(results: Results) -> None:
        tokens, lengths, scores = results
        require_close([scores], [expected.scores], 1e-4)
        is_same = (_written(tokens, lengths) == _written(expected.tokens, expected.lengths)).all(2)
        # Hypotheses that tie may swap places, and the last may tie with one that was left out.
        ties_with_next = F.pad(-scores.diff(dim=1) < _TIE, (0, 1), value=True)
        is_tied = ties_with_next | F.pad(ties_with_next[:, :-1], (1, 0))
        require((is_same | is_tied).all(), "a hypothesis has the wrong tokens")

    return Problem(f"{rows} rows of {sizes.width} units", run, verify)


def _written(tokens: Tensor, lengths: Tensor) -> Tensor:
    return tokens.masked_fill(torch.arange(tokens.shape[2], device=tokens.device) >= lengths[..., None], -1)


def _awkward_greedy(kernel: str) -> Iterator[Problem]:
    yield _greedy(Sizes(67, 7, 17, True), 19, max_tokens=9)
    yield _greedy(Sizes(131, 5, 9, False), 259, max_tokens=3)


def _awkward_beams(kernel: str) -> Iterator[Problem]:
    yield _beam(Sizes(67, 7, 17, True), 19, max_tokens=9)
    yield _beam(Sizes(131, 5, 9, False), 1)


GREEDY = Case(_awkward_greedy, partial(_greedy, _BUNDLED), (4, 128, 4096))
LARGE_GREEDY = Case(_awkward_greedy, partial(_greedy, _PAPER), (4, 128, 2048))
BEAM = Case(_awkward_beams, partial(_beam, _BUNDLED), (8, 64, 512))
