"""Greedy decoding of many prompts that open alike, as one sequence.

The opening is read once and stored once. Every later token belongs to one row, and a mask lets it see only the opening
and that row. So nothing is padded, a finished row costs no more, and the cache does not grow by an opening a row.
"""

import copy
import inspect
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from emb2emb_fast import huggingface

# Attention is all that mixes their tokens, and they take a mask and positions as they are given.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "phi3")

_OPENING = -1  # in place of a row's number
_OPENINGS_KEPT = 4


class PackedDecoder:
    def __init__(self, network: Any, stops: Collection[int]) -> None:
        self._network, self._stops = network, stops
        self._cache_of = lru_cache(_OPENINGS_KEPT)(self._read_opening)

    def serves(self, length: int) -> bool:
        """Whether it can decode rows of up to so many tokens. The mask knows of no sliding window."""
        config = self._network.config
        return config.model_type in FAMILIES and length <= (getattr(config, "sliding_window", None) or length)

    def __call__(self, opening: Sequence[int], rows: Sequence[Sequence[int]], limit: int) -> list[list[int]]:
        """What follows the opening and each row, up to and with a stop token, or else `limit` tokens of it."""
        cache = copy.deepcopy(self._cache_of(tuple(opening)))
        owners = [_OPENING] * len(opening)  # of each token in the cache
        texts = [list(row) for row in rows]

        def step(module: Any, places: list[tuple[int, int]]) -> Any:
            """Feed the token at each (row, index). A row's must come in order."""
            owners.extend(row for row, _ in places)
            return module(
                input_ids=self._tensor([texts[row][at] for row, at in places]),
                position_ids=self._tensor([len(opening) + at for _, at in places]),
                attention_mask=self._mask(owners, len(places)),
                **_caching(module, cache),
            )

        if known := [(row, at) for row, text in enumerate(texts) for at in range(len(text) - 1)]:
            step(self._network.base_model, known)  # it has no output layer
        live = list(range(len(rows)))
        for _ in range(limit):
            logits = step(self._network, [(row, len(texts[row]) - 1) for row in live]).logits
            for row, token in zip(live, logits[0].argmax(1).tolist(), strict=True):
                texts[row].append(token)
            live = [row for row in live if texts[row][-1] not in self._stops]
            if not live:
                break
        return [text[len(row) :] for text, row in zip(texts, rows, strict=True)]

    def _read_opening(self, opening: tuple[int, ...]) -> Any:
        cache = huggingface.transformers("a teacher").DynamicCache()
        if opening:
            body = self._network.base_model
            body(input_ids=self._tensor(opening), **_caching(body, cache))
        return cache

    def _mask(self, owners: Sequence[int], new: int) -> Tensor:
        """[1, 1, new, all], to add to the scores of the last `new` tokens."""
        keys = self._tensor(owners)
        is_seen = ((keys == keys.T[-new:]) | (keys == _OPENING)).tril(len(owners) - new)
        dtype = self._network.dtype
        return torch.zeros_like(is_seen, dtype=dtype).masked_fill(~is_seen, torch.finfo(dtype).min)[None, None]

    def _tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor([values], device=self._network.device)


def shared_opening(rows: Sequence[Sequence[int]]) -> Sequence[int]:
    """It leaves each row a token at least."""
    shortest = min(map(len, rows))
    length = next((at for at in range(shortest) if len({row[at] for row in rows}) > 1), shortest - 1)
    return rows[0][:length]


def _caching(module: Any, cache: Any) -> dict[str, Any]:
    """The cache's argument has another name in newer versions of `transformers`."""
    name = "cache" if "cache" in inspect.signature(module.forward).parameters else "past_key_values"
    return {name: cache, "use_cache": True}
