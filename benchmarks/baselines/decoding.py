"""Greedy decoding's rivals, for a decoder that gets z at every step. Each returns tokens [B, T], END included."""

import torch
from torch import nn

from baselines.graphs import graphed
from emb2emb_fast.ops.reference.lstm import advance, decoder_logits
from emb2emb_fast.text.tokenizer import END, START


def as_lists(tokens):
    return [row[: row.index(END)] if END in row else row for row in tokens.tolist()]


def _argmax(logits):
    return logits.argmax(1) if logits.is_cuda else torch.from_numpy(logits.numpy().argmax(1))  # faster than torch's


class Published:
    """nn.LSTM step by step, reading the token's embedding beside z, until every row has ended."""

    @torch.no_grad()
    def __init__(self, autoencoder):
        self.model, size, decoder = autoencoder, autoencoder.config.hidden_size, autoencoder.decoder
        weight, bias = autoencoder.from_latent.weight, autoencoder.from_latent.bias
        others = [*range(2 * size), *range(6 * size, len(bias))]
        self.start_weight, self.start_bias = weight[others], bias[others]
        self.lstm = nn.LSTM(decoder.input_size + autoencoder.latent_size, size).eval()
        self.lstm.load_state_dict(
            decoder.state_dict()
            | {
                "weight_ih_l0": torch.cat([decoder.weight_ih_l0, weight[2 * size : 6 * size]], 1),
                "bias_ih_l0": decoder.bias_ih_l0 + bias[2 * size : 6 * size],
            }
        )

    @torch.no_grad()
    def __call__(self, z):
        model, size = self.model, self.lstm.hidden_size
        z = torch.addcmul(model.latent_mean, z, model.latent_scale)
        hidden, memory, term = torch.addmm(self.start_bias, z, self.start_weight.t()).tensor_split([size, 2 * size], 1)
        state = hidden.tanh()[None], memory[None].contiguous()
        token, ended, tokens = torch.full((len(z),), START), torch.zeros(len(z), dtype=torch.bool), []
        for _ in range(model.config.max_tokens):
            output, state = self.lstm(torch.cat([model.embedding(token), z], 1)[None], state)
            token = nn.functional.linear(
                model.projection(output[0]) + term, model.embedding.weight, model.output_bias
            ).argmax(1)
            tokens.append(token)
            if (ended := ended | (token == END)).all():
                break
        return torch.stack(tokens, 1)


class BestPyTorch:
    """The tokens' share of the gates from a table, z's share computed once, and finished rows dropped."""

    @torch.no_grad()
    def __init__(self, autoencoder):
        self.model, self.weights = autoencoder, autoencoder.decoder_weights()
        self.table = self.weights.lstm.inputs(torch.arange(len(self.weights.bias)))

    @torch.no_grad()
    def __call__(self, z):
        (hidden, memory, gates, term), weights = self.model.first_state(z), self.weights
        rows, token = torch.arange(len(z)), torch.full((len(z),), START)
        tokens = torch.full((len(z), self.model.config.max_tokens), END)
        for position in range(tokens.shape[1]):
            i, f, g, o = self.table[token].add_(gates).addmm_(hidden, weights.lstm.weight_hh.t()).chunk(4, 1)
            memory = torch.addcmul(f.sigmoid_().mul_(memory), i.sigmoid_(), g.tanh_())
            hidden = memory.tanh().mul_(o.sigmoid_())
            logits = torch.addmm(weights.bias, torch.addmm(term, hidden, weights.projection.t()), weights.output.t())
            tokens[rows, position] = token = _argmax(logits)
            if (token == END).any():
                left = (token != END).nonzero()[:, 0]
                if not len(left):
                    break
                rows, token, hidden, memory, gates, term = (
                    part[left] for part in (rows, token, hidden, memory, gates, term)
                )
        return tokens[:, : position + 1]


class Graphed(BestPyTorch):
    """Compiled, with four steps to a CUDA graph and to a host check. A graph cannot drop rows."""

    def __init__(self, autoencoder, z):
        super().__init__(autoencoder)
        self.state = type(state := autoencoder.first_state(z))(*(part.clone() for part in state))
        self.token, self.written = torch.full((len(z),), START), torch.full((len(z), 4), END)
        step = torch.compile(_step, dynamic=True)

        def steps():
            for column in self.written.unbind(1):
                step(self.weights, self.table, self.state, self.token)
                column.copy_(self.token)

        self._steps = graphed(steps)

    def __call__(self, z):
        torch._foreach_copy_(list(self.state), list(self.model.first_state(z)))
        self.token.fill_(START)
        parts = []
        while 4 * len(parts) < self.model.config.max_tokens and not (parts and (self.token == END).all()):
            self._steps()
            parts.append(self.written.clone())
        return torch.cat(parts, 1)


def _step(weights, table, state, token):
    after = advance(weights, state, table[token])
    state.hidden.copy_(after.hidden), state.memory.copy_(after.memory)
    token.copy_(decoder_logits(weights, after).argmax(1).masked_fill(token == END, END))
