"""The one beam search in Python. What may be written, and at what score, is left to a `Space`.

B is the number of rows, K the hypotheses that a row holds, N = B K, and A the actions open to a hypothesis.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

State = tuple[Tensor, ...]  # each tensor has a row for each hypothesis


class Hypotheses(NamedTuple):
    """Best first. A place that no hypothesis reached scores -inf; tokens past a length mean nothing."""

    tokens: Tensor  # [B, results, max_tokens]
    lengths: Tensor  # [B, results]
    scores: Tensor  # [B, results]


class Space(Protocol):
    """No action may raise a score, since the search stops once nothing open can pass what is closed."""

    def expand(self, state: State, scores: Tensor) -> tuple[Tensor, Tensor, State]:
        """From scores [N]: each hypothesis's score once closed [N] and after each action [N, A], and the next state."""

    def advance(self, state: State, actions: Tensor) -> tuple[Tensor, State]:
        """Take one action [N] in each state that `expand` gave. Returns the token [N] to record, and the new state."""


def select(state: State, rows: Tensor) -> State:
    return tuple(part[rows] for part in state)


def search(
    space: Space, state: State, max_tokens: int, beam: int, results: int = 1, floor: float = -torch.inf, period: int = 1
) -> Hypotheses:
    """Keep `beam` hypotheses of each length, and return the `results` that score best once closed.

    `state` has one row for each of the B searches. Rows that can gain nothing above `floor` are dropped every
    `period` steps, which is when the host waits for a GPU.
    """
    count, device = len(state[0]), state[0].device
    rows = torch.arange(count, device=device)  # those still searching
    scores = torch.zeros(count, 1, device=device)
    written = rows.new_zeros(count, 1, max_tokens)
    best = Hypotheses(
        tokens=rows.new_zeros(count, results, max_tokens),
        lengths=rows.new_zeros(count, results),
        scores=scores.new_full((count, results), -torch.inf),
    )
    for length in range(max_tokens + 1):
        width = scores.shape[1]
        closed, extended, state = space.expand(state, scores.flatten())
        endings = Hypotheses(written, rows.new_full(scores.shape, length), closed.view(scores.shape))
        kept = keep_best(Hypotheses._make(select(best, rows)), endings)
        best = Hypotheses._make(
            whole.to(part.dtype).index_copy(0, rows, part) for whole, part in zip(best, kept, strict=True)
        )
        if length == max_tokens:
            break

        actions = extended.shape[1]
        scores, picks = extended.view(len(rows), width * actions).topk(min(beam, width * actions))
        going = torch.arange(len(rows), device=device)
        if (length + 1) % period == 0:
            going = (scores[:, 0] > kept.scores[:, -1].clamp(min=floor)).nonzero()[:, 0]
            if not len(going):
                break
            rows, scores, picks = rows[going], scores[going], picks[going]

        parents = (going[:, None] * width + picks // actions).flatten()
        tokens, state = space.advance(select(state, parents), (picks % actions).flatten())
        written = written.flatten(0, 1)[parents].unflatten(0, scores.shape)
        written[:, :, length] = tokens.view(scores.shape)
    return best


def keep_best(best: Hypotheses, more: Hypotheses) -> Hypotheses:
    """The best of both, as many as `best` has. Of two that tie, the earlier stays."""
    pool = Hypotheses._make(torch.cat(pair, 1) for pair in zip(best, more, strict=True))
    order = pool.scores.argsort(dim=1, descending=True, stable=True)[:, : best.scores.shape[1]]
    rows = torch.arange(len(order), device=order.device)[:, None]
    return Hypotheses._make(part[rows, order] for part in pool)
