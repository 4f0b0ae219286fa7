"""A corpus's held-out part as the texts that the verdict is drawn from."""

import torch

from emb2emb_fast.models.aspects import Aspects
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.pairs import PairModel
from emb2emb_fast.models.styles import StyleModel
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.shares import stated_shares
from emb2emb_fast.training.verdict import MOST_TEXTS, HeldOut, StyleExamples

_JUDGE_TEXTS = 4000  # of each style


def held_out_texts(model: Model, trained: Corpus, held: Corpus) -> HeldOut:
    """A source that also stands in the `trained` part, as one with several targets does, is left out."""
    if isinstance(model, PairModel):
        texts = held.labelled().texts()
        rows = _unseen(texts[::2], trained.labelled())
        return HeldOut([texts[2 * row] for row in rows], [texts[2 * row + 1] for row in rows])
    if not isinstance(model, StyleModel):
        texts = held.texts()
        return HeldOut([texts[row] for row in _unseen(texts, trained)])

    aspects = model.aspects
    held = held.select((held.labels >= 0).any(1))
    texts = _documents(held)
    rows = _unseen(texts, trained)
    # Each goes to a style that it lacks, of an aspect that it speaks of.
    labels = held.documents().labels[rows]
    is_open = (labels[:, aspects.aspect_of] >= 0) & (stated_shares(aspects, labels) <= 0.5)
    styles = [aspects.styles[int(torch.multinomial(own.float(), 1))] for own in is_open]
    return HeldOut([texts[row] for row in rows], None, styles, _style_examples(aspects, trained))


def _unseen(texts: list[str], trained: Corpus) -> list[int]:
    """The numbers of some of the distinct texts that training did not read, in random order."""
    numbers = {text: number for number, text in enumerate(texts)}
    for chunk in trained.chunks(1 << 14):
        for text in chunk.texts():
            numbers.pop(text, None)
    left = list(numbers.values())
    return [left[at] for at in torch.randperm(len(left))[:MOST_TEXTS].tolist()]


def _documents(corpus: Corpus) -> list[str]:
    """A table's label is of its whole text, so each owner's passages are joined again."""
    passages = iter(corpus.texts())
    counts = corpus.owners.unique_consecutive(return_counts=True)[1].tolist()
    return [" ".join(next(passages) for _ in range(count)) for count in counts]


def _style_examples(aspects: Aspects, corpus: Corpus) -> list[StyleExamples]:
    whole = corpus.documents()
    has_style = stated_shares(aspects, whole.labels) > 0.5

    def texts(style: int) -> list[str]:
        owners = whole.owners[has_style[:, style]]
        chosen = owners[torch.randperm(len(owners))[:_JUDGE_TEXTS]]
        return _documents(corpus.select(torch.isin(corpus.owners, chosen)))

    return [{aspects.styles[style]: texts(style) for style in range(span.start, span.stop)} for span in aspects.spans]
