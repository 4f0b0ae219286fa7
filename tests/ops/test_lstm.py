"""Reading, greedy decoding and beam search, each against nn.LSTM in float64."""

import itertools

import pytest
import torch
from torch import nn

import emb2emb_fast as ef
from emb2emb_fast.ops.beam_search import Blanks, beam_search
from emb2emb_fast.ops.greedy_decode import greedy_decode
from emb2emb_fast.ops.lstm_read import lstm_pool, lstm_score
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, LSTMWeights

START, END = 1, 2
# Vocabulary, embedding, hidden size, and whether z is fed at every step.
SIZES = [(5, 1, 1, False), (63, 7, 17, True), (65, 20, 64, False), (300, 66, 70, True)]

on_floor = pytest.mark.also_on("torch")
on_every_beam = pytest.mark.also_on("torch", "graph")
on_every_decoder = pytest.mark.also_on("torch", "graph", "triton")


def lstm_weights(vocabulary, width, hidden):
    shapes = (4 * hidden, hidden), (4 * hidden, width), (4 * hidden,), (4 * hidden,), (vocabulary, width)
    return LSTMWeights(*(torch.randn(shape) * (1 if shape[0] == vocabulary else shape[-1] ** -0.5) for shape in shapes))


def decoder(vocabulary, width, hidden, fed, rows):
    lstm, state = lstm_weights(vocabulary, width, hidden), torch.randn(2, rows, hidden)
    bias = torch.randn(vocabulary).index_fill(0, torch.tensor(END), 2.0)
    if not fed:
        return DecoderWeights(lstm, None, torch.randn(vocabulary, hidden), bias), DecoderState(*state, None, None)
    weights = DecoderWeights(lstm, torch.randn(width, hidden) / hidden**0.5, lstm.embedding, bias)
    return weights, DecoderState(*state, torch.randn(rows, 4 * hidden), torch.randn(rows, width) / width**0.5)


def torch_states(weights, tokens, gate_term=None, state=None):
    lstm = nn.LSTM(weights.weight_ih.shape[1], weights.weight_hh.shape[1], batch_first=True, device="meta")
    values = {f"{name}_l0": getattr(weights, name).double() for name in weights._fields[:4]}
    values["bias_ih_l0"] = values["bias_ih_l0"] + (0 if gate_term is None else gate_term)
    lstm.load_state_dict(values, assign=True)
    return lstm(weights.embedding[tokens].double(), state)[0].detach()


def torch_logits(weights, state, row, tokens):
    """The logits after START and after each of `tokens`."""
    gate_term, feature_term = (0 if term is None else term[row] for term in state[2:])
    first = tuple(part[row, None].double() for part in state[:2])
    features = torch_states(weights.lstm, torch.tensor([START, *tokens]), gate_term, first)
    if weights.projection is not None:
        features = features @ weights.projection.double().t() + feature_term
    return features @ weights.output.double().t() + weights.bias


def assert_greedy(weights, state, max_tokens, tolerance=1e-4):
    """Every choice is the best, or within `tolerance` of it."""
    tokens, lengths = greedy_decode(weights, state, START, END, max_tokens)
    for row, length in enumerate(lengths.tolist()):
        written = tokens[row, :length].tolist()
        chosen, logits = [*written, END][:max_tokens], torch_logits(weights, state, row, written)[:max_tokens]
        assert END not in written
        assert not tokens[row, length:].any()
        assert (logits.amax(1) - logits[range(len(chosen)), chosen]).max() < tolerance


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("rows", [0, 1, 7, 200])
@on_every_decoder
def test_greedy_decode(backend, sizes, rows):
    assert_greedy(*decoder(*sizes, min(rows, 17) if backend == "triton" else rows), max_tokens=6)


@pytest.mark.parametrize(
    ("sizes", "rows"),
    [((64, 32, 16, True), 16), ((127, 33, 31, True), 256), ((128, 31, 32, False), 319), ((129, 129, 33, True), 321)],
)
@pytest.mark.gpu
def test_greedy_decode_at_the_edges_of_tritons_tiles(triton_backend, sizes, rows):
    with triton_backend:
        assert_greedy(*decoder(*sizes, rows), max_tokens=2)


@pytest.mark.parametrize("max_tokens", [7, 8, 9, 17])
@on_every_decoder
def test_rows_that_end_in_different_blocks_of_steps(backend, max_tokens):
    """A clock in one unit ends each row at a step of its own, so that a GPU drops rows between its blocks."""
    rows = 16 if backend == "triton" else 150
    weights, state = decoder(20, 4, 8, True, rows)
    weights.lstm.weight_hh[::8], weights.lstm.weight_ih[::8], weights.lstm.bias_hh[::8] = 0, 0, 0
    weights.lstm.bias_ih[::8], state.gate_term[:, ::8] = torch.tensor([20, 20, 0.05, 20]), 0
    wanted = torch.arange(rows) * 7 % 20
    state.memory[:, 0] = -0.05 * (wanted + 0.5)
    projection, output = torch.eye(4, 8), weights.output.clone()
    output[:, 0], output[END], state.feature_term[:, 0] = 0, torch.tensor([1e4, 0, 0, 0]), 0
    weights = weights._replace(projection=projection, output=output)
    assert torch.equal(greedy_decode(weights, state, START, END, max_tokens)[1], wanted.clamp(max=max_tokens))
    assert_greedy(weights, state, max_tokens)


@on_every_decoder
def test_of_tokens_that_tie_the_first_is_written(backend):
    weights, state = decoder(150, 4, 8, False, 2)
    bias = torch.full((150,), -5.0).index_fill(0, torch.tensor([70, 71, 140]), -1.0)
    tied = weights._replace(output=torch.zeros(150, 8), bias=bias)
    assert greedy_decode(tied, state, START, END, 1)[0].tolist() == [[70], [70]]


@on_every_decoder
def test_greedy_decode_tells_apart_what_eight_bits_cannot(backend):
    weights, state = decoder(500, 8, 32, False, 10)
    weights = weights._replace(output=weights.output[:1] + 1e-3 * weights.output, bias=torch.zeros(500))
    assert_greedy(weights, state, 4, tolerance=2e-5)


@on_every_decoder
def test_greedy_decode_with_strided_and_half_tensors(backend):
    if backend == "reference":
        pytest.skip("as in torch, its tensors must share one dtype")
    weights, state = decoder(40, 8, 16, False, 6)
    strided = state._replace(hidden=state.hidden.t().contiguous().t().half())
    assert_greedy(weights._replace(output=weights.output.t().contiguous().t().bfloat16()), strided, 5)


@on_every_decoder
def test_decoding_uses_the_present_weights(backend):
    weights, state = decoder(63, 7, 17, True, 5)
    for tensor in (*weights.lstm, weights.projection, weights.bias):
        greedy_decode(weights, state, START, END, 4)
        tensor.data.neg_()
        assert_greedy(weights, state, 4)


@on_every_decoder
def test_a_bad_row_decodes_to_nothing(backend):
    weights, state = decoder(63, 7, 17, True, 3)
    clean = greedy_decode(weights, state, START, END, 5)[0]
    state.hidden[1, 0] = torch.nan
    tokens, lengths = greedy_decode(weights, state, START, END, 5)
    assert lengths[1] == 0
    assert torch.equal(tokens[::2], clean[::2])


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("rows", [1, 600])
@on_floor
def test_pool_with_shared_prefixes(backend, sizes, rows):
    weights, tokens, lengths = lstm_weights(*sizes[:3]), torch.randint(3, (rows, 7)), torch.randint(8, (rows,))
    real = torch.arange(7) < lengths[:, None]
    states = torch_states(weights, tokens) * real[..., None]
    close = {"check_dtype": False, "atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(lstm_pool(weights, tokens, lengths, True), states.sum(1), **close)
    torch.testing.assert_close(lstm_pool(weights, tokens, lengths, False), states[range(rows), lengths - 1], **close)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("rows", [1, 600])
@on_floor
def test_score_with_shared_prefixes(backend, sizes, rows):
    weights, tokens, lengths = lstm_weights(*sizes[:3]), torch.randint(3, (rows, 7)), torch.randint(8, (rows,))
    real, close = torch.arange(7) < lengths[:, None], {"check_dtype": False, "atol": 1e-4, "rtol": 1e-4}
    term, projection, targets = (
        torch.randn(4 * sizes[2]),
        torch.randn(sizes[1:3]) / sizes[2],
        torch.randint(sizes[0], (rows, 7)),
    )
    scores = (torch_states(weights, tokens, term) @ projection.double().t() * weights.embedding[targets]).sum(2) * real
    torch.testing.assert_close(lstm_score(weights, tokens, lengths, term, projection, targets), scores, **close)


def blanks(vocabulary, rows, choices):
    return Blanks(
        torch.randint(vocabulary, (rows, 4)), torch.randint(5, (rows,)), torch.randint(vocabulary, (rows,)), choices
    )


def fill_score(weights, state, where, row, fill):
    prefix, closer = where.prefixes[row, : where.prefix_lengths[row]].tolist(), int(where.closers[row])
    logits = torch_logits(weights, state, row, [*prefix, *fill])[len(prefix) :]
    total = logits[:, sorted({closer, *where.choices.tolist()})].logsumexp(1)
    return float((logits[range(len(logits)), [*fill, closer]] - total).sum())


@pytest.mark.parametrize("fed", [False, True])
@on_every_beam
def test_a_wide_beam_finds_the_best_of_all_fills(backend, fed):
    (weights, state), where = decoder(9, 5, 12, fed, 4), blanks(9, 4, torch.tensor([7, 3, 4]))
    found = beam_search(weights, state, where, START, 3, beam=27, results=5)
    fills = [list(fill) for size in range(4) for fill in itertools.product([7, 3, 4], repeat=size)]
    for row in range(4):
        best = sorted(((fill_score(weights, state, where, row, fill), fill) for fill in fills), reverse=True)[:5]
        assert [tokens[:size].tolist() for tokens, size in zip(found.tokens[row], found.lengths[row], strict=True)] == [
            fill for _, fill in best
        ]
        assert found.scores[row].tolist() == pytest.approx([score for score, _ in best], abs=1e-4)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(("rows", "beam", "results", "floor"), [(0, 2, 1, -99), (1, 1, 1, -99), (130, 4, 6, -9)])
@on_every_beam
def test_a_narrow_beam_matches_the_reference(backend, sizes, rows, beam, results, floor):
    (weights, state), where = decoder(*sizes, rows), blanks(sizes[0], rows, torch.arange(3, sizes[0]))
    got = beam_search(weights, state, where, START, 4, beam, results, floor)
    with ef.use_backend("reference"):
        want = beam_search(weights, state, where, START, 4, beam, results, floor)
    torch.testing.assert_close(got.scores, want.scores, atol=2e-4, rtol=1e-5)
    for row, place in got.scores.isfinite().nonzero().tolist()[::20]:
        fill = got.tokens[row, place, : got.lengths[row, place]].tolist()
        assert fill_score(weights, state, where, row, fill) == pytest.approx(float(got.scores[row, place]), abs=2e-4)


@pytest.mark.parametrize("bad", [-1, 9, 2**40])
@on_floor
def test_token_ids_out_of_range_are_errors(backend, bad):
    (weights, state), where, ids = decoder(9, 5, 12, True, 1), blanks(9, 1, torch.arange(3, 9)), torch.tensor([bad])
    calls = [
        lambda: lstm_pool(weights.lstm, ids[None], torch.tensor([1]), True),
        lambda: lstm_pool(weights.lstm, torch.tensor([[1]]), ids, True),
        lambda: greedy_decode(weights, state, bad, END, 3),
        *(
            lambda change=change: beam_search(weights, state, where._replace(**change), START, 2, 2)
            for change in ({"closers": ids}, {"choices": ids}, {"prefix_lengths": ids}, {"prefixes": ids.repeat(1, 4)})
        ),
    ]
    for call in calls:
        with pytest.raises(ef.InputError, match="must lie in"):
            call()


def test_a_state_of_the_wrong_size_is_an_error(backend):
    weights, state = decoder(9, 5, 12, True, 3)
    with pytest.raises(ef.InputError, match=r"gate_term must have shape \[3, 48\], got \[2, 48\]"):
        greedy_decode(weights, state._replace(gate_term=state.gate_term[:2]), START, END, 3)
