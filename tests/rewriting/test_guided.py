"""Guided decoding against a plain version that scores every path."""

from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

import emb2emb_fast as ef
from emb2emb_fast.models.storage import load_model
from emb2emb_fast.rewriting.editors.guided import Guided
from emb2emb_fast.text.edits import apply_edits
from emb2emb_fast.text.passages import Reader
from emb2emb_fast.text.tokenizer import END

WRITABLE, COST, SPARE = ("no", "kidding"), 0.5, 1


def every_path(model, passage):
    """The best score of each text. A step is (token, the place that it copies or None, the edits that it pays for)."""
    pieces = [*map(model.vocabulary.pieces, passage.forms), (END,)]
    source = [token for word in pieces for token in word]
    firsts = [sum(map(len, pieces[:at])) for at in range(len(pieces))]
    z = model.encode([passage.text])

    def chances(z, tokens):
        row = torch.tensor([tokens])
        logits = F.linear(model.autoencoder.features(z, row), *model.autoencoder.output_layer())
        return logits.log_softmax(2).gather(2, row[..., None]).flatten().tolist()

    def walk(at, steps, words, wrote):
        if len(steps) >= len(source) + SPARE:
            return
        for word in WRITABLE:
            if (token := model.vocabulary.writable[word]) != pieces[at][0] and not passage.sealed[at]:
                yield from walk(at, [*steps, (token, None, 1)], [*words, word], True)
        for to in range(at, len(pieces)):
            edits = 0 if to == at else 0.25 * (to - at) + (not wrote)
            copied = [(token, firsts[to] + k, 0 if k else edits) for k, token in enumerate(pieces[to])]
            if to == len(pieces) - 1:
                yield [*steps, *copied], words
                break
            yield from walk(to + 1, [*steps, *copied], [*words, passage.forms[to]], False)
            if passage.protected[to]:
                break

    usual, best = chances(z, source), {}
    for steps, words in walk(0, [], [], False):
        own = chances(model.move(z, 2), [token for token, _, _ in steps])
        score = sum(
            (chance if place is None else min(chance - usual[place], 0)) - COST * edits
            for chance, (_, place, edits) in zip(own, steps, strict=True)
        )
        best[" ".join(words)] = max(score, best.get(" ".join(words), -torch.inf))
    return {text: score for text, score in best.items() if text}


@pytest.mark.parametrize(
    ("text", "keep"), [("due respect ,", []), ("all due respect", [("due", "respect")]), ("la respect", [])]
)
@torch.no_grad()
def test_a_wide_beam_finds_the_best_paths(text, keep):
    model = load_model(Path(__file__).parent / "formats" / "1-pairs")
    (passage,) = Reader(model.config.text, model.vocabulary.words, keep).passages(text)
    editor = Guided(model, {"multiplier": 2, "edit_cost": COST, "beam": 256, "spare_steps": SPARE})
    banned = tuple(word for word in model.vocabulary.writable if word not in WRITABLE)
    (candidates,) = editor.propose([passage], (), ef.Options(wanted=4, banned=banned))
    found = {}
    for candidate in candidates:
        found.setdefault(apply_edits(text, candidate.edits), candidate.score)
    wanted = sorted(every_path(model, passage).items(), key=lambda item: -item[1])
    assert list(found.values())[:3] == pytest.approx([score for _, score in wanted][:3], abs=1e-3)
    assert next(iter(found)) == wanted[0][0]
