"""Rewriting with a model that was trained on pairs."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.rewriting.documents import Part, Verdict, in_groups
from emb2emb_fast.rewriting.guided import guided_decode
from emb2emb_fast.rewriting.pair_model import PairModel

_GUIDED_BEAM = 6
_SUCCESS = 0.5  # the cosine between an output's vector and the one that it was decoded from


def rewrite_texts(model: PairModel, texts: Sequence[Sequence[Part]], method: str, strength: float, beam: int) -> None:
    """Rewrite every part, and give it a verdict."""
    for parts in in_groups([part for own in texts for part in own]):
        z = model.encode([part.text for part in parts])
        moved = model.move(z, method, strength * model.config.multipliers[method])
        if strength > 0:
            versions = _decode(model, [part.forms for part in parts], z, moved, method, strength, beam)
            for part, words in zip(parts, versions, strict=True):
                part.write(words, model.writable_words)
        cosines = F.cosine_similarity(model.encode([part.text for part in parts]), moved).nan_to_num(0).clamp(0, 1)
        for part, cosine in zip(parts, cosines.tolist(), strict=True):
            part.verdicts = [Verdict(True, cosine, cosine >= _SUCCESS)]


def _decode(
    model: PairModel, passages: list[list[str]], z: Tensor, moved: Tensor, method: str, strength: float, beam: int
) -> list[list[str]]:
    if method == "auto" and model.config.system == "emb2emb" and model.reads_tokens:
        return guided_decode(model, passages, z, moved, model.config.edit_cost / strength, max(beam, _GUIDED_BEAM))
    return [model.restore_words(*pair) for pair in zip(passages, model.decode(moved, beam), strict=True)]
