"""The checker of a model trained on pairs that has no classifier: a rewrite must lie near its source's image."""

from collections.abc import Sequence

import msgspec
from torch.nn import functional as F

from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import Stored
from emb2emb_fast.models.pairs import PairModel
from emb2emb_fast.rewriting.parts import Share, StoredSettings, required
from emb2emb_fast.rewriting.protocols import Reading, Verdict
from emb2emb_fast.rewriting.targets import Target
from emb2emb_fast.text.passages import Passage, Reader

ERASED = "content was erased"
FAR = "the text is far from what the mapping asks for"


class CosineSettings(Stored, frozen=True):
    least_cosine: Share = 0.5
    least_length: Share = 0.3  # of the source's, in words


class CosineChecker:
    def __init__(self, model: Model, settings: StoredSettings) -> None:
        self._model = required(model, PairModel, "a model trained on pairs")
        self._settings = msgspec.convert(settings, CosineSettings)
        self._reader = Reader(model.config.text, model.vocabulary.words)

    def read(self, passages: Sequence[Passage], targets: Sequence[Target]) -> list[list[Reading]]:
        """Pairs have no targets."""
        return [[] for _ in passages]

    def check(self, passages: Sequence[Passage], rewrites: Sequence[str], targets: Sequence[Target]) -> list[Verdict]:
        texts = [*(passage.prose for passage in passages), *map(self._reader.prose, rewrites)]
        sources, results = self._model.encode(texts).chunk(2)
        cosines = F.cosine_similarity(results, self._model.mapping(sources)).nan_to_num(0).clamp(0, 1)
        return [*map(self._verdict, passages, rewrites, cosines.tolist())]

    def _verdict(self, passage: Passage, rewrite: str, cosine: float) -> Verdict:
        if len(self._reader.forms(rewrite)) < self._settings.least_length * len(passage.forms):
            return Verdict(cosine, ERASED)
        return Verdict(cosine, None if cosine >= self._settings.least_cosine else FAR)
