"""Word ids for one batch of passages, so that the search edits whole words and knows where each came from."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.rewriting.editing.drafts import Drafts
from emb2emb_fast.rewriting.model import Model
from emb2emb_fast.text.tokenizer import END, PAD

_HASH_FACTOR = 6364136223846793005


class Source(NamedTuple):
    """A passage to edit."""

    forms: Sequence[str]
    fixed: Sequence[bool]  # for each word: it must survive
    sealed: Sequence[bool]  # for the gap before each word, and after the last: nothing may go there


class Lexicon:
    """A word that the decoder writes is one token, and has that token's id. Each word of each source,
    and its end mark, gets an id of its own above those, in order. Every table here is indexed by id.
    """

    def __init__(self, model: Model, sources: Sequence[Source]) -> None:
        self.first_source_id = size = len(model.tokenizer)
        self._model = model
        self._forms = [form for source in sources for form in (*source.forms, "")]
        pieces = [model.pieces(form) if form else (END,) for form in self._forms]

        def table(for_tokens: Tensor, for_sources: Sequence[float]) -> Tensor:
            return torch.cat([for_tokens, torch.tensor(for_sources, dtype=for_tokens.dtype)]).to(model.device)

        tokens, never = torch.arange(size), torch.zeros(size, dtype=torch.bool)
        self._pieces = table(tokens, list(chain.from_iterable(pieces)))
        self.piece_counts = table((tokens != PAD).long(), [len(word) for word in pieces])
        self._first_piece = table(tokens, list(accumulate((len(word) for word in pieces[:-1]), initial=size)))
        # Equal for two ids that spell the same single token.
        self.spelling = table(tokens, [word[0] if len(word) == 1 else size + k for k, word in enumerate(pieces)])
        self.fixed = table(never, [flag for source in sources for flag in (*source.fixed, True)])
        self.sealed = table(never, [flag for source in sources for flag in source.sealed])
        self.surprisal = table(model.token_surprisal, [model.surprisal(form) for form in self._forms])

        lengths = torch.tensor([len(source.forms) + 1 for source in sources], device=model.device)[:, None]
        at = torch.arange(int(lengths.max()), device=model.device)
        words = (size + lengths.cumsum(0) - lengths + at).masked_fill(at >= lengths, PAD)
        self.sources = Drafts(words, torch.arange(len(sources), device=model.device))

    def __len__(self) -> int:
        return len(self.spelling)

    def tokens(self, words: Tensor) -> Tensor:
        """The padded tokens of rows of word ids."""
        counts = self.piece_counts[words]
        lengths, counts = counts.sum(1, keepdim=True), counts.flatten()
        shifts = (self._first_piece[words.flatten()] - counts.cumsum(0) + counts).repeat_interleave(counts)
        flat = self._pieces[shifts + torch.arange(len(shifts), device=words.device)]
        real = torch.arange(int(lengths.max()) if len(words) else 1, device=words.device) < lengths
        return words.new_full(real.shape, PAD).masked_scatter(real, flat)

    def first_tokens(self, words: Tensor) -> Tensor:
        return self._pieces[self._first_piece[words]]

    def forms(self, words: Sequence[int]) -> list[str]:
        size, decode = self.first_source_id, self._model.tokenizer.decode
        return [form for word in words if (form := self._forms[word - size] if word >= size else decode([word]))]

    def identities(self, drafts: Drafts) -> Tensor:
        """A 64-bit hash that is equal for drafts of one source that read the same, whatever their padding."""
        powers = torch.full_like(drafts.words[:1], _HASH_FACTOR).cumprod(1)
        return (self.spelling[drafts.words] * powers).sum(1) + drafts.owners
