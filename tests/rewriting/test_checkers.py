"""Each of the checkers' rules. The clause checker reads through a classifier that is a table of words."""

from pathlib import Path

import pytest
import torch

import emb2emb_fast as ef
from emb2emb_fast.models.storage import load_model
from emb2emb_fast.rewriting.checkers import clauses, cosine
from emb2emb_fast.text.passages import Reader

LOGITS = {"great": 9, "good": 2.5, "like": 0.5, "bad": -4, "slow": -2, "not": -4, "n't": -4, "waited": -1}
POSITIVE = ef.Target(0, 1)


@pytest.fixture(scope="module")
def model():
    model = load_model(None)
    weights = torch.zeros(len(model.vocabulary))
    for word, logit in LOGITS.items():
        weights[model.vocabulary.writable[word]] = logit

    class Summing(torch.nn.Module):
        def forward(self, tokens):
            return weights[tokens].sum(1, keepdim=True) * torch.tensor([-1, 1])

    model.text_classifier = Summing()
    return model


def passages(model, text):
    return Reader(model.config.text, model.vocabulary.words).passages(text)


@pytest.mark.parametrize(
    ("source", "text", "reason"),
    [
        ("The soup was bad.", "The soup was <b>good</b>.", None),
        ("The soup was not good.", "The soup was good.", None),
        ("The soup was bad.", "The soup was great, not so very bad, great.", clauses.CLAUSE_LEFT),
        ("The soup was bad.", "The soup was great not bad.", clauses.STYLE_MISSED),
        ("The soup was bad.", "The soup was great great not bad.", None),
        ("The soup was great.", "The soup was great.", clauses.UNCHANGED),
        ("The soup was bad.", "The soup was here.", clauses.STYLE_MISSED),
        ("I don't like it.", "Great great and I don't like it.", clauses.STUCK_ON),
        ("We came on Friday.", "We came on great Friday.", clauses.STUCK_ON),
        ("Bad soup and slow staff.", "Great soup and slow staff.", clauses.CLAUSE_LEFT),
        ("Bad bad soup.", "Great bad soup.", clauses.CLAUSE_LEFT),
        ("The lobster ravioli was bad.", "The food was good.", clauses.ERASED),
        ("It is the food that was bad.", "Good.", clauses.ERASED),
        ("It was bad.", "It was good ravioli.", clauses.INVENTED),
        ("The food was bad.", "The service was good.", clauses.INVENTED),
    ],
)
def test_the_reasons_for_refusing(model, source, text, reason):
    (verdict,) = clauses.ClauseChecker(model, {}).check(passages(model, source), [text], [POSITIVE])
    logit = sum(LOGITS.get(form, 0) for form in Reader(model.config.text, model.vocabulary.words).forms(text))
    assert verdict == (pytest.approx(torch.tensor(float(logit)).sigmoid().item()), reason, False)


def test_a_graded_target_is_not_met_by_cutting(model):
    texts = ["The service was.", "The service was okay.", "The service was great."]
    verdicts = clauses.ClauseChecker(model, {}).check(
        passages(model, "The service was slow.") * 3, texts, [ef.Target(0, 1, 0.6)]
    )
    assert [verdict[1:] for verdict in verdicts][::2] == [(clauses.ERASED, True), (clauses.STYLE_MISSED, False)]
    assert verdicts[1].confidence == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("text", "stance", "doubt", "fault"),
    [
        ("Good soup.", "MEETS", None, None),
        ("We came.", "NEUTRAL", None, None),
        ("We waited and waited.", "NEUTRAL", None, None),
        ("We waited, waited, waited and waited.", "OPPOSES", None, None),
        ("It was slow.", "OPPOSES", None, None),
        ("Great view, bad soup.", "OPPOSES", None, None),
        ("Great view, slow staff.", "MEETS", None, clauses.CLAUSE_LEFT),
        ("like like like like", "MEETS", clauses.NO_EVIDENCE, None),
        ("we waited and waited, " + "and so on " * 6, "NEUTRAL", None, None),
        ("we waited, it was slow, " + "and so on " * 6, "NEUTRAL", None, clauses.CLAUSE_LEFT),
    ],
)
def test_readings(model, text, stance, doubt, fault):
    ((reading,),) = clauses.ClauseChecker(model, {}).read(passages(model, text)[:1], [POSITIVE])
    assert (reading.stance.name, reading.doubt, reading.fault) == (stance, doubt, fault)


def test_the_checker_of_pairs():
    model = load_model(Path(__file__).parent / "formats" / "1-pairs")
    source = "with all due respect , the judge hid a lamp in the barn ."
    texts = [source.replace("with all due respect", "no kidding"), source, "no kidding"]
    verdicts = cosine.CosineChecker(model, {"least_cosine": 0.9}).check(passages(model, source) * 3, texts, ())
    wanted = torch.cosine_similarity(model.encode(texts), model.mapping(model.encode([source]))).clamp(min=0)
    assert [verdict.confidence for verdict in verdicts] == pytest.approx(wanted.tolist(), abs=1e-5)
    assert [verdict.reason for verdict in verdicts] == [None, cosine.FAR, cosine.ERASED]
