"""Word ids for one batch of passages, so that the search edits whole words and knows where each came from."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.rewriting.editors.blank_fill.tables import needed_width
from emb2emb_fast.text.drafts import Draft
from emb2emb_fast.text.tokenizer import END, PAD

_HASH_FACTOR = 6364136223846793005
_BUCKET = 8  # on a GPU widths are multiples of this, so that few shapes occur


class Source(NamedTuple):
    """A passage to edit. A mark has an empty form, and no token."""

    forms: Sequence[str]
    fixed: Sequence[bool]  # for each word: it must survive
    sealed: Sequence[bool]  # for the gap before each word, and after the last: nothing may go there


class Lexicon:
    """A word that the decoder writes is one token, and has that token's id. Each word of each source, and its end
    mark, gets an id of its own above those, in order.

    Attributes, each indexed by id:
        piece_counts: The number of its tokens.
        spelling: Equal for two ids that spell the same single token.
        fixed, sealed: As in `Source`. The end mark is fixed.
        surprisal: Minus the log of its frequency.
    """

    def __init__(self, vocabulary: Vocabulary, sources: Sequence[Source], device: torch.device) -> None:
        self.first_source_id = size = len(vocabulary)
        self._token_words = vocabulary.token_words
        self._first_ids = list(accumulate((len(source.forms) + 1 for source in sources), initial=size))
        by_source = [[*(vocabulary.pieces(form) if form else () for form in own.forms), (END,)] for own in sources]
        self._most_extra_tokens = max(sum(max(len(word) - 1, 0) for word in words) for words in by_source)

        pieces = list(chain.from_iterable(by_source))
        counts = [len(word) for word in pieces]
        surprisal = [
            vocabulary.words.surprisal(form) if form else 0.0 for source in sources for form in (*source.forms, "")
        ]
        tokens, never = np.arange(size), np.zeros(size)
        columns: dict[str, Sequence[ArrayLike]] = {
            "pieces": (tokens, list(chain.from_iterable(pieces))),
            "piece_counts": (tokens != PAD, counts),
            "first_piece": (tokens, list(accumulate(counts[:-1], initial=size))),
            "spelling": (tokens, [word[0] if len(word) == 1 else size + at for at, word in enumerate(pieces)]),
            "fixed": (never, [flag for source in sources for flag in (*source.fixed, True)]),
            "sealed": (never, [flag for source in sources for flag in source.sealed]),
            "surprisal": (vocabulary.token_surprisal.numpy(), surprisal),
            "first_ids": (self._first_ids,),
        }
        tables = _upload({name: np.hstack(parts) for name, parts in columns.items()}, device)
        self._pieces = tables["pieces"].long()
        self._first_piece = tables["first_piece"].long()
        self.piece_counts = tables["piece_counts"].long()
        self.spelling = tables["spelling"].long()
        self.fixed = tables["fixed"].bool()
        self.sealed = tables["sealed"].bool()
        self.surprisal = tables["surprisal"]

        first_ids = tables["first_ids"].long()[:, None]
        words = first_ids[:-1] + torch.arange(_bucketed(max(map(len, by_source)), device), device=device)
        self.sources = words.masked_fill(words >= first_ids[1:], PAD)  # [B, W]

    def __len__(self) -> int:
        return len(self.spelling)

    def tokens(self, words: Tensor) -> Tensor:
        """The padded tokens [N, T] of word ids [N, W], in which no source's word stands twice."""
        counts = self.piece_counts.take(words)
        ends = counts.cumsum(1)
        bound = _bucketed(words.shape[1] + self._most_extra_tokens, words.device)
        at = torch.arange(needed_width(ends[:, -1], bound), device=words.device)

        # A word's pieces lie side by side, so one shift leads from each of its columns to its piece.
        shifts = self._first_piece.take(words) - (ends - counts)
        owners = torch.searchsorted(ends, at.repeat(len(words), 1), right=True).clamp(max=words.shape[1] - 1)
        index = (shifts.gather(1, owners) + at).masked_fill(at >= ends[:, -1:], PAD)
        return self._pieces.take(index)

    def identities(self, words: Tensor) -> Tensor:
        """A 64-bit hash of word ids [..., W]. It is equal for drafts that read the same, whatever their padding."""
        powers = words.new_full(words.shape[-1:], _HASH_FACTOR).cumprod(0)
        return (self.spelling.take(words) * powers).sum(-1)

    def draft(self, source: int, words: Sequence[int]) -> Draft:
        """One row of word ids, as numbers of that source's words and as new words."""
        first, end_mark = self._first_ids[source], self._first_ids[source + 1] - 1
        real = (word for word in words if word not in (PAD, end_mark))
        return [word - first if word >= first else self._token_words[word] for word in real]


def _bucketed(width: int, device: torch.device) -> int:
    return width if device.type == "cpu" else width + -width % _BUCKET


def _upload(arrays: dict[str, np.ndarray], device: torch.device) -> dict[str, Tensor]:
    """In one copy. float32 holds every id exactly, since a batch has far fewer than 2^24 tokens."""
    joined = torch.from_numpy(np.concatenate(list(arrays.values())).astype(np.float32)).to(device)
    return dict(zip(arrays, joined.split([len(array) for array in arrays.values()]), strict=True))
