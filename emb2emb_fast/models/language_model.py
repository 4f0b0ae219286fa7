"""A small language model of each style: the search's signal for fluency."""

import torch
from torch import Tensor, nn

from emb2emb_fast.autoencoders.lstm import new_lstm
from emb2emb_fast.ops.lstm_read import lstm_score
from emb2emb_fast.ops.reference.lstm import LSTMWeights
from emb2emb_fast.text.batching import previous_tokens
from emb2emb_fast.text.tokenizer import PAD


class LanguageModel(nn.Module):
    """An LSTM that is told the style at every step.

    Training keeps the softmax's denominator near one, so a token's logit serves as its log
    probability and scoring a text never touches the rest of the vocabulary.
    """

    def __init__(self, vocabulary: int, styles: int, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, embedding_size)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.style_input = nn.Parameter(torch.zeros(styles, embedding_size))
        self.style_output = nn.Parameter(torch.zeros(styles, embedding_size))
        self.lstm = new_lstm(embedding_size, hidden_size)
        self.projection = nn.Linear(hidden_size, embedding_size, bias=False)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary))
        self.dropout = nn.Dropout(0.1)

    def forward(self, tokens: Tensor, styles: Tensor) -> Tensor:
        """Features [B, T, E] whose product with an embedding is that token's logit."""
        inputs = self.dropout(self.embedding(previous_tokens(tokens))) + self.style_input[styles, None]
        return self.projection(self.dropout(self.lstm(inputs)[0])) + self.style_output[styles, None]

    @torch.no_grad()
    def log_probabilities(self, tokens: Tensor, style: int) -> Tensor:
        """Each token's log probability [B, T] in a text of `style`; 0 for padding."""
        weights, real = LSTMWeights.of(self.lstm, self.embedding), tokens != PAD
        gate_term = weights.weight_ih @ self.style_input[style]
        scores = lstm_score(weights, previous_tokens(tokens), real.sum(1), gate_term, self.projection.weight, tokens)
        bias = self.output_bias + weights.embedding @ self.style_output[style]
        return (scores + bias[tokens] * real).clamp(max=0)
