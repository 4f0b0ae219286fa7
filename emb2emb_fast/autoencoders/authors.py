"""An autoencoder trained by the Emb2Emb authors' code, with its own tokenizer."""

from dataclasses import dataclass

import tokenizers
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from emb2emb_fast.autoencoders import decoding
from emb2emb_fast.autoencoders.base import AutoencoderModule
from emb2emb_fast.autoencoders.recurrent import RecurrentConfig, RecurrentNetwork
from emb2emb_fast.ops.greedy_decode import greedy_decode
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, LSTMWeights
from emb2emb_fast.text.batching import unpad


@dataclass(frozen=True)
class AuthorsConfig(RecurrentConfig):
    kind = "authors"

    tied: bool
    variational: bool  # z is then the posterior's mean
    unit_sphere: bool


class AuthorsAutoencoder(AutoencoderModule):
    config: AuthorsConfig

    def __init__(self, config: AuthorsConfig, tokenizer_json: str) -> None:
        super().__init__(config)
        self.tokenizer_json, self._bpe = tokenizer_json, tokenizers.Tokenizer.from_str(tokenizer_json)
        vocabulary = self._bpe.get_vocab()
        self._start, self._end = vocabulary["<SOS>"], vocabulary["<EOS>"]
        self.network = RecurrentNetwork(config, self._bpe.get_vocab_size() + 1, config.tied)
        self.to_mean = nn.Linear(config.hidden_size, config.hidden_size) if config.variational else nn.Identity()

    def _encode(self, texts: list[str]) -> Tensor:
        rows = [self._bpe.encode(text).ids for text in texts]
        tokens = pad_sequence([torch.tensor([self._start, *row, self._end]) for row in rows], batch_first=True)
        z = self.to_mean(self.network(tokens.to(self.device), torch.tensor([len(row) + 2 for row in rows])))
        return F.normalize(z) if self.config.unit_sphere else z

    def _count_tokens(self, text: str) -> tuple[int, int]:
        return len(self._bpe.encode(text)), self.config.max_tokens

    def _decode(self, z: Tensor, beam: int) -> list[str]:
        network, limits = self.network, (self._start, self._end, self.config.max_tokens)
        z = z.to(network.out.weight)
        if beam == 1 and isinstance(network.decoder, nn.LSTM) and self.config.layers == 1:
            lstm = LSTMWeights.of(network.decoder, network.decoder_embedding or network.embedding)
            state = DecoderState(z, torch.zeros_like(z), None, None)
            found = greedy_decode(DecoderWeights(lstm, None, *network.output_layer()), state, *limits)
        else:
            found = decoding.decode(network, z, *limits, beam)
        return [self._bpe.decode(row) for row in unpad(*found)]
