import pytest
import torch

import emb2emb_fast as ef
from emb2emb_fast.models.measures import measure
from emb2emb_fast.models.scripts import WordTable, step_scores
from emb2emb_fast.rewriting.editors.transduce import Transduce
from emb2emb_fast.text.articles import with_fitting_articles
from emb2emb_fast.text.edits import apply_edits
from emb2emb_fast.text.words import word_forms

TEXTS = ["the inattentive waiter was rude and the soup was cold .", "i hated it .", "we will not be back ."]


def test_the_search_scores_an_edit_as_training_does(bundled):
    model = bundled._model
    editor = Transduce(model, {"copy_weight": 1, "word_weight": 1, "style_weight": 0})
    found = [
        next(own) for own in editor.propose([*map(ef.Passage.unprotected, TEXTS)], [ef.Target(0, 1)], ef.Options())
    ]
    sources = [*map(word_forms, TEXTS)]
    rewrites = [word_forms(apply_edits(text, best.edits)) for text, best in zip(TEXTS, found, strict=True)]
    table = WordTable(model, [*sources, *rewrites])
    scores, _ = step_scores(model, table.words, table.read(sources, 1).sources, table.scripts(sources, rewrites))
    assert [best.score for best in found] == pytest.approx((scores.actions + scores.words).sum(1).tolist(), abs=1e-3)


def test_a_rewrites_measures_do_not_depend_on_the_batch(bundled):
    sources = [*map(word_forms, [*TEXTS, "bad", "bad"])]
    rewrites = [*map(word_forms, ["the soup was hot", "i loved it , i did .", "we will be back .", "", "bad"])]
    alone = [measure(bundled._model, [old], [new], 1)[0] for old, new in zip(sources, rewrites, strict=True)]
    torch.testing.assert_close(measure(bundled._model, sources, rewrites, 1)[0], torch.cat(alone), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("rewrite", "reason"),
    [
        ("The soup was hot and the waiter was polite.", None),
        ("The soup was hot and the waiter was rude.", "a clause keeps the old style"),
        ("The soup was hot and the waiter polite was of.", "the grammar is broken"),
        ("The soup was cold and the waiter was rude.", "no edit was found"),
    ],
)
def test_the_rater_names_the_fault(bundled, rewrite, reason):
    passage = ef.Passage.unprotected("The soup was cold and the waiter was rude.")
    (verdict,) = bundled.checker.check([passage], [rewrite], [ef.Target(0, 1)])
    assert (verdict.reason, verdict.quality > 0.5) == (reason, reason is None)


@pytest.mark.parametrize(
    ("text", "draft", "mended"),
    [
        ("a nice day", [0, "ugly", 2], ["an", "ugly", 2]),
        ("an awful day", [0, "useful", 2], ["a", "useful", 2]),
        ("a bad man", [0, "honest", 2], ["an", "honest", 2]),
        ("a bad day", [0, "unique", 2], [0, "unique", 2]),
        ("a good day", [0, "unimpressive", 2], ["an", "unimpressive", 2]),
        ("no idea", ["a", 1], ["an", 1]),
        ("a apple , bad", [0, 1, 2, "good"], [0, 1, 2, "good"]),
    ],
)
def test_articles_follow_an_edit(text, draft, mended):
    assert with_fitting_articles(ef.Passage.unprotected(text), draft) == mended
