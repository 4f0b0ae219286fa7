"""The text rules that training gives a model."""

import itertools

import pytest

import emb2emb_fast as ef

NOUNS = ["Essen", "Bier", "Brot", "Zimmer"]
GERMAN = {
    style: [f"Das {first} und das {second} ist {phrase}." for first, second in itertools.permutations(NOUNS, 2)]
    for style, phrase in {"schlecht": "eine Katastrophe", "gut": "eine Freude"}.items()
}


def test_a_german_model_edits_nouns_and_knows_their_capitals(tiny, tmp_path):
    ef.train(GERMAN, tmp_path, progress=False)
    rewriter = ef.Rewriter.load(tmp_path)
    rules = rewriter._model.config.text
    assert (rules.language, rules.capitals_mark_names) == ("de", False)
    assert set(rules.capitalized) == {"essen", "bier", "brot", "zimmer", "katastrophe", "freude"}

    class Swapping:
        def propose(self, passages, targets, options):
            return [[ef.Candidate(((0, 3, "Ein"), (14, 18, "Haus"))), ef.Candidate(((4, 9, "Bier"),))]]

    assert rewriter.rewrite(["Das Essen bei Zorp."], "gut", Swapping(), from_style="other") == ["Das Bier bei Zorp."]


def test_the_language_can_be_named(tiny):
    assert ef.train(GERMAN, language="nl", plain=True, progress=False)._model.config.text.language == "nl"
    with pytest.raises(ef.InputError, match="ISO 639"):
        ef.train(GERMAN, language="German")
