"""One-layer LSTMs: the cell, reading given tokens, and the decoder's step.

Gates are in torch's order: input, forget, candidate, output.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class LSTMWeights(NamedTuple):
    weight_hh: Tensor  # [4H, H]
    weight_ih: Tensor  # [4H, I]
    bias_hh: Tensor
    bias_ih: Tensor
    embedding: Tensor  # [V, I]

    @classmethod
    def of(cls, lstm: nn.LSTM, embedding: nn.Embedding) -> "LSTMWeights":
        return cls(*(getattr(lstm, f"{name}_l0") for name in cls._fields[:4]), embedding.weight)  # type: ignore[call-arg]

    def inputs(self, tokens: Tensor) -> Tensor:
        """The tokens' share of the gates, biases included."""
        return F.linear(F.embedding(tokens, self.embedding), self.weight_ih, self.bias_ih + self.bias_hh)


class DecoderWeights(NamedTuple):
    lstm: LSTMWeights
    projection: Tensor | None  # [E, H]; without it the features are the state itself
    output: Tensor  # [V, E]
    bias: Tensor  # [V]


class DecoderState(NamedTuple):
    hidden: Tensor  # [B, H]
    memory: Tensor  # [B, H]
    gate_term: Tensor | None  # [B, 4H], added to the gates at every step
    feature_term: Tensor | None  # [B, E], added before the output layer

    def select(self, rows: Tensor) -> "DecoderState":
        terms = (None if term is None else term[rows] for term in (self.gate_term, self.feature_term))
        return DecoderState(self.hidden[rows], self.memory[rows], *terms)


def lstm_cell(inputs: Tensor, hidden: Tensor, memory: Tensor, weight_hh: Tensor) -> tuple[Tensor, Tensor]:
    """One step. `inputs` [B, 4H] is everything added to the gates but the recurrent product."""
    i, f, g, o = torch.addmm(inputs, hidden, weight_hh.t()).chunk(4, dim=1)
    memory = torch.addcmul(f.sigmoid() * memory, i.sigmoid(), g.tanh())
    return o.sigmoid() * memory.tanh(), memory


def lstm_states(weights: LSTMWeights, tokens: Tensor, gate_term: Tensor | None = None) -> Tensor:
    """The state [B, T, H] after each token, starting from zeros."""
    hidden = memory = weights.weight_hh.new_zeros(len(tokens), weights.weight_hh.shape[1])
    states = []
    for column in tokens.unbind(1):
        inputs = weights.inputs(column)
        hidden, memory = lstm_cell(
            inputs if gate_term is None else inputs + gate_term, hidden, memory, weights.weight_hh
        )
        states.append(hidden)
    return torch.stack(states, 1)


def lstm_pool(weights: LSTMWeights, tokens: Tensor, lengths: Tensor, total: bool) -> Tensor:
    """The sum of each row's first `lengths` states if `total`, or else the last of them."""
    return pool_states(lstm_states(weights, tokens), lengths, total)


def pool_states(states: Tensor, lengths: Tensor, total: bool) -> Tensor:
    positions = torch.arange(1, states.shape[1] + 1, device=states.device)
    chosen = positions <= lengths[:, None] if total else positions == lengths[:, None]
    return (chosen.to(states.dtype)[:, None] @ states)[:, 0]


def lstm_score(
    weights: LSTMWeights, tokens: Tensor, lengths: Tensor, gate_term: Tensor, projection: Tensor, targets: Tensor
) -> Tensor:
    """[B, T]: each projected state's product with its target's embedding, and 0 past a row's length."""
    return score_states(lstm_states(weights, tokens, gate_term), lengths, projection, weights.embedding[targets])


def score_states(states: Tensor, lengths: Tensor, projection: Tensor, embedded_targets: Tensor) -> Tensor:
    scores = (F.linear(states, projection) * embedded_targets).sum(2)
    return scores.masked_fill(torch.arange(states.shape[1], device=states.device) >= lengths[:, None], 0)


def decoder_step(weights: DecoderWeights, state: DecoderState, tokens: Tensor) -> DecoderState:
    return advance(weights, state, weights.lstm.inputs(tokens))


def advance(weights: DecoderWeights, state: DecoderState, inputs: Tensor) -> DecoderState:
    """One step, given the tokens' share of the gates."""
    if state.gate_term is not None:
        inputs = inputs + state.gate_term
    hidden, memory = lstm_cell(inputs, state.hidden, state.memory, weights.lstm.weight_hh)
    return state._replace(hidden=hidden, memory=memory)


def decoder_features(weights: DecoderWeights, state: DecoderState) -> Tensor:
    features = state.hidden if weights.projection is None else F.linear(state.hidden, weights.projection)
    return features if state.feature_term is None else features + state.feature_term


def decoder_logits(weights: DecoderWeights, state: DecoderState) -> Tensor:
    return F.linear(decoder_features(weights, state), weights.output, weights.bias)
