"""Greedy decoding of a near copy.

Each pass feeds a row its last token and a draft: the source's next stretch. The draft stands as far as the decoder
would have written it, so the result is plain greedy decoding's, in far fewer passes.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.autoencoders.denoiser.output import Choices, Output
from emb2emb_fast.autoencoders.denoiser.ragged import Ragged, packed_tokens
from emb2emb_fast.autoencoders.denoiser.transformer import Stack

_OPTIONS = 6  # the likeliest tokens that are weighed at each place
_MOST_BANNED = 26  # more of them, where some may be banned
_MOST_REGRET = 7.0
_REACH = 8  # how far ahead in the source a written token is looked for
_FEW_ROWS = 4  # with no more than these, reading the weights costs more than a wasted draft


class Decoder(NamedTuple):
    stack: Stack
    output: Output
    opening: tuple[int, ...]  # the tokens that it is fed before any text
    end: int


class Request(NamedTuple):
    latent: Tensor  # [S, d]
    source: Sequence[int]  # its text's tokens, and then the end
    leanings: Sequence[float]  # for each of those, what copying it gains in log-probability, if the one before was
    doubtful: Collection[int] = ()  # the places of those that are likely to change; a draft stops before one
    prefix: Sequence[int] = ()  # the text must begin so


class Fork(NamedTuple):
    """A token that the search passed over."""

    regret: float  # how far it lay behind the one that was taken
    place: int
    token: int
    log_probability: float  # of the path as far as this token


@dataclass
class Path:
    tokens: list[int] = field(default_factory=list)  # without the end
    log_probability: float = 0.0  # of what follows the prefix, with the leanings
    forks: list[Fork] = field(default_factory=list)
    is_whole: bool = False  # it came to an end in time


def most_tokens(source: Sequence[int]) -> int:
    return len(source) * 3 // 2 + 8


def complete(decoder: Decoder, requests: Sequence[Request], banned: Collection[int] = ()) -> list[Path]:
    """One batch. A `banned` token is written only where the row's source holds it."""
    device, width = requests[0].latent.device, _OPTIONS + min(len(banned), _MOST_BANNED)
    rows = batch = [_Row(request, decoder, banned) for request in requests]
    latents = [request.latent for request in requests]
    memory = decoder.stack.memory(torch.cat(latents), Ragged([len(own) for own in latents], device))
    room = len(decoder.opening) + max(row.limit for row in rows)
    caches = [own.new_zeros(len(rows), room, own.shape[2]) for own in memory.keys_and_values]
    choices = Choices(decoder.output, [request.source for request in requests])

    while live := [at for at, row in enumerate(batch) if not row.is_done]:
        if 2 * len(live) <= len(batch):
            kept = torch.tensor(live, device=device)
            batch, memory, caches = [batch[at] for at in live], memory.select(kept), [own[kept] for own in caches]
            choices = Choices(decoder.output, [row.request.source for row in batch])

        unread = [[] if row.is_done else row.unread() for row in batch]
        drafts = [[] if row.is_done else row.draft(len(live) <= _FEW_ROWS) for row in batch]
        tokens, layout = packed_tokens([[*old, *new] for old, new in zip(unread, drafts, strict=True)], device)
        starts = torch.tensor([row.read for row in batch], device=device)
        states = decoder.stack.decode(tokens, layout, memory, (caches, starts))

        # Of the unread tokens, only the last has a successor to choose.
        skipped = torch.tensor([len(own) - 1 for own in unread], device=device)
        asked = Ragged([len(own) + (not row.is_done) for own, row in zip(drafts, batch, strict=True)], device)
        logits = choices.logits(states[layout.columns >= skipped[layout.rows]], asked)
        best = logits.log_softmax(1).topk(min(width, logits.shape[1]))
        answers = zip(best.values.tolist(), best.indices.tolist(), strict=True)
        for at, (row, count) in enumerate(zip(batch, asked.lengths, strict=True)):
            own = [next(answers) for _ in range(count)]
            for (scores, columns), drafted in zip(own, [*drafts[at], None], strict=False):
                possible = [(column, score) for column, score in zip(columns, scores, strict=True) if score > -math.inf]
                options = {choices.token(at, column): score for column, score in possible}
                if row.choose(options) != drafted or row.is_done:
                    break
    return [row.path for row in rows]


class _Row:
    """One request's progress, and its place in its source."""

    def __init__(self, request: Request, decoder: Decoder, banned: Collection[int]) -> None:
        self.request = request
        self.path = Path()
        self.limit = max(most_tokens(request.source), len(request.prefix) + 1)
        self.read = 0  # the tokens that the cache holds
        self._decoder = decoder
        self._banned = set(banned) - set(request.source)
        self._next = 0  # the place in the source after the last token that was copied
        self._is_copying = True
        for token in request.prefix:
            self._write(token)

    @property
    def is_done(self) -> bool:
        return self.path.is_whole or len(self.path.tokens) >= self.limit

    def unread(self) -> list[int]:
        return [*self._decoder.opening, *self.path.tokens][self.read :]

    def draft(self, is_free: bool) -> list[int]:
        """A draft that `is_free` runs to the end, and after a new token guesses that it replaced one."""
        if not (self._is_copying or is_free):
            return []
        source, start = self.request.source, self._next + (not self._is_copying)
        doubts = [] if is_free else [place for place in self.request.doubtful if place >= start]
        return list(source[start : min([len(source) - 1, *doubts])][: self.limit - len(self.path.tokens) - 1])

    def choose(self, options: dict[int, float]) -> int:
        """Write the best of these tokens, given with their log-probabilities."""
        self.read = len(self._decoder.opening) + len(self.path.tokens)
        if self._is_copying and (copy := self.request.source[self._next]) in options:
            options[copy] += self.request.leanings[self._next]
        allowed = [(score, token) for token, score in options.items() if token not in self._banned]
        (score, token), *others = sorted(allowed, reverse=True) or [(-_MOST_REGRET, self._decoder.end)]
        place = len(self.path.tokens)
        for own, other in others:
            if score - own < _MOST_REGRET and other != self._decoder.end:
                self.path.forks.append(Fork(score - own, place, other, self.path.log_probability + own))
        self.path.log_probability += score
        self._write(token)
        return token

    def _write(self, token: int) -> None:
        if token == self._decoder.end:
            self.path.is_whole = True
            return
        self.path.tokens.append(token)
        ahead = list(self.request.source[self._next : self._next + _REACH])
        self._is_copying = token in ahead
        if self._is_copying:
            self._next += ahead.index(token) + 1
