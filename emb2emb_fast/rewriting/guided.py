"""Guided decoding: a beam search that follows the source, and leaves it only where the moved vector insists.

A vector of a long sentence loses its names and rare words, so free decoding garbles them. Here the decoder
copies the source's next token, skips ahead to a later word, or writes a common word. A copied token costs
only what it has become less likely than under the source's own vector, so an unchanged text costs nothing.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops.reference.search import select
from emb2emb_fast.rewriting.model import Model
from emb2emb_fast.text.tokenizer import END, PAD, START

_ROWS = 64  # their logits are held at once
_WRITTEN = 4  # new words tried at each step
_SPARE_STEPS = 12  # how much longer than its source a text may grow
# As shares of the edit cost, which opens a skip or writes a word.
_SKIPPED_WORD = 0.25


def guided_decode(
    model: Model, passages: Sequence[Sequence[str]], z: Tensor, moved: Tensor, edit_cost: float, beam: int
) -> list[list[str]]:
    """Each passage's new words. `z` is its own vector."""
    order = sorted(range(len(passages)), key=lambda number: len(passages[number]))
    found: dict[int, list[str]] = {}
    for at in range(0, len(order), _ROWS):
        rows = order[at : at + _ROWS]
        # For each token, the word that it opens, or "" inside a word and at the end.
        opened = [[form * (not k) for form in passages[row] for k in range(len(model.pieces(form)))] for row in rows]
        source = model.tokens([passages[row] for row in rows])
        starts = source == END
        for number, words in enumerate(opened):
            starts[number, : len(words)] = starts.new_tensor([bool(word) for word in words])
        paths = _search(model, source, starts, z[rows], moved[rows], edit_cost, beam).tolist()
        for row, words, path in zip(rows, opened, paths, strict=True):
            steps = (model.tokenizer.decode([-step]) if step < 0 else "".join(words[step : step + 1]) for step in path)
            found[row] = [word for word in steps if word]
    return [found[number] for number in range(len(passages))]


def _search(model: Model, source: Tensor, starts: Tensor, z: Tensor, moved: Tensor, cost: float, beam: int) -> Tensor:
    """Each row's best path: at each step the position that it copied, or minus the token that it wrote."""
    decoder, writable, (count, length) = model.autoencoder, model.writable, source.shape
    own = F.linear(decoder.features(z, source), *decoder.output_layer()).log_softmax(2)
    usual = own.gather(2, source[..., None])[:, None, :, 0]
    rows, places = torch.arange(count, device=z.device)[:, None], torch.arange(length, device=z.device)
    word_number = starts.cumsum(1)

    state, previous = decoder.begin(moved), torch.full_like(rows, START)
    scores, pointer, wrote = z.new_zeros(count, 1), torch.zeros_like(rows), torch.zeros_like(rows, dtype=torch.bool)
    paths = rows.new_full((count, 1, length + _SPARE_STEPS), length)
    best, best_paths = z.new_full((count,), -torch.inf), paths[:, 0].clone()
    for step in range(paths.shape[2]):
        features, state = decoder.step(state, previous.flatten())
        chances = F.linear(features, *decoder.output_layer()).log_softmax(1).unflatten(0, scores.shape)
        between_words, ahead = starts[rows, pointer][..., None], places - pointer[..., None]

        copying = (chances.gather(2, source[:, None].expand(-1, scores.shape[1], -1)) - usual).clamp(max=0)
        skipped = word_number[:, None] - word_number[rows, pointer][..., None]
        # A skip after a new word completes a replacement, which has been paid for.
        copying = copying - cost * (ahead > 0) * (_SKIPPED_WORD * skipped + ~wrote[..., None])
        allowed = ((ahead == 0) | ((ahead > 0) & starts[:, None] & between_words)) & (source != PAD)[:, None]
        copying = (scores[..., None] + copying).masked_fill(~allowed, -torch.inf)

        closed, which = copying.masked_fill((source != END)[:, None], -torch.inf).amax(2).max(1)
        best_paths = paths[rows[:, 0], which].where((closed > best)[:, None], best_paths)
        best = best.maximum(closed)

        writing, words = chances[..., writable].topk(min(_WRITTEN, len(writable)))
        words = writable[words]
        is_new = between_words & (words != source[rows, pointer][..., None])
        writing = (scores[..., None] + writing - cost).masked_fill(~is_new, -torch.inf)
        options = torch.cat([copying.masked_fill((source == END)[:, None], -torch.inf), writing], 2)
        actions = torch.cat([places.expand_as(copying), -words], 2).flatten(1)
        width = scores.shape[1]
        scores, picks = options.flatten(1).topk(min(beam, actions.shape[1]))
        if not (scores[:, 0] > best).any():
            break
        parents, action = picks // options.shape[2], actions[rows, picks]
        state, paths, wrote = select(state, (rows * width + parents).flatten()), paths[rows, parents], action < 0
        paths[..., step] = action
        previous = (-action).where(wrote, source[rows, action.clamp(min=0)])
        pointer = pointer[rows, parents].where(wrote, action + 1).clamp(max=length - 1)
    return best_paths
