import math

import pytest
import toy

import emb2emb_fast as ef


def test_bleu_by_hand_beside_the_copy():
    scores = ef.evaluate(["a b c d e"], ["a b c d x"], [["a b c d x"]])
    assert scores["self_bleu"] == scores["copy"]["bleu"] == pytest.approx(100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)
    assert scores["bleu"] == scores["copy"]["self_bleu"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("output", "folder", "wanted"),
    [
        ("turkcorpus/test.source", "", (26.3418, 25.9319, 99.3695)),
        ("outputs/turkcorpus/dress-ls.txt", "", (36.6944, 32.1243, 80.1244)),
        ("outputs/turkcorpus/pbmt-r.txt", "", (37.8090, 37.5190, 81.1051)),
        ("outputs/turkcorpus/sbmt-sari.txt", "", (39.3825, 37.9193, 73.0796)),
        ("turkcorpus/detok/test.source", "detok", (26.2912, 24.9985, 99.3576)),
        ("outputs/turkcorpus/access.detok.txt", "detok", (41.3810, 39.2084, 75.7736)),
    ],
)
def test_published_outputs_get_the_reference_scorers_figures(shared, output, folder, wanted):
    sources, *references = (
        ef.read_texts(shared("data/turkcorpus") / folder / f"test.{name}")
        for name in ("source", *(f"reference{n}" for n in range(8)))
    )
    scores = ef.evaluate(sources, ef.read_texts(shared(f"data/{output}")), references)
    assert (scores["sari"], scores["sari_sentence"], scores["bleu"]) == pytest.approx(wanted, abs=0.01)


def test_a_ninth_blank_reference_changes_no_published_figure(shared):
    folder = shared("data/turkcorpus")
    sources, outputs = (
        ef.read_texts(folder / "test.source"),
        ef.read_texts(shared("data/outputs/turkcorpus/dress-ls.txt")),
    )
    references = [ef.read_texts(folder / f"test.reference{n}") for n in range(8)]
    scores = ef.evaluate(sources, outputs, [*references, [""] * len(sources)])
    assert (scores["sari"], scores["bleu"]) == pytest.approx((36.6944, 80.1244), abs=0.01)


@pytest.mark.parametrize("blank", ["", " ", None, math.nan])
def test_a_blank_reference_is_a_missing_one(blank):
    sources, outputs, references = ["a b c d e f g h i"] * 2, ["a b c d"] * 2, ["a b c d e f g h x"] * 2
    clean = ef.evaluate(sources, outputs, [references])
    assert clean["bleu"] == pytest.approx(100 * math.exp(1 - 9 / 4))
    assert ef.evaluate(sources, outputs, [[references[0], blank], [blank, references[1]]]) == clean
    with pytest.warns(UserWarning, match="1 text.* no reference"):
        scores = ef.evaluate([*sources, "y"], [*outputs, "z"], [[*references, blank]])
    assert all(scores[name] == clean[name] for name in ("bleu", "sari", "sari_sentence"))


def test_blank_lines_at_the_end_do_not_count_but_an_empty_output_does():
    clean = ef.evaluate(["a", "b"], ["yes", ""], judge=list, to="yes")
    assert (clean["count"], clean["accuracy"]) == (2, 50)
    assert ef.evaluate(["a", "b", "", ""], ["yes", "", ""], judge=list, to=["yes"] * 4) == clean


def test_sari_by_hand():
    # Of 12 parts, four are not zero: words kept, and deletions of one, two and three words.
    scores = ef.evaluate(["a b c"], ["a x"], [["a c"]])
    assert scores["sari"] == pytest.approx(100 * (2 / 3 + 2 / 3 + 1 + 1) / 12)
    assert scores["sari_sentence"] == pytest.approx(100 * (2 / 3 + 1 / 2 + 1 + 1) / 12)


def test_intervals_are_the_binomial_ones():
    outputs = ["yes"] * 200 + ["no"] * 200
    scores = ef.compare(outputs, {"half": outputs, "all": ["yes"] * 400}, judge=list, to="yes")["outputs"]
    assert scores["half"]["intervals"]["accuracy"] == pytest.approx([50 - 4.9, 50 + 4.9], abs=0.6)
    assert scores["all"]["intervals"]["accuracy"] == [100, 100]


@pytest.mark.parametrize("order", [1, 2, 3])
def test_ngram_probabilities_sum_to_one_and_favour_seen_text(order):
    model = ef.NgramLanguageModel(["a b c", "a b", "c a b b"], order)
    for context in ("a", "b"), ("c", "c"), ("new", "a"):
        grams = [(*context, word)[-order:] for word in ("a", "b", "c", " ", "unseen")]
        assert sum(map(model._probability, grams)) == pytest.approx(1)
    scores = ef.evaluate(["c new c"], ["a b"], language_model=model)
    assert scores["perplexity"] < scores["copy"]["perplexity"]


def test_accuracy_by_a_judge_trained_on_examples():
    frames = toy.frames(4, skip=1000)
    sources, outputs = (
        toy.in_style(frames, "formal"),
        [*toy.in_style(frames[:3], "casual"), toy.in_style(frames, "formal")[3]],
    )
    scores = ef.evaluate(sources, outputs, judge=toy.corpus(100), to="Casual")
    assert (scores["accuracy"], scores["copy"]["accuracy"]) == (75, 0)
    assert ef.evaluate(sources, outputs, judge=toy.corpus(100), to=["casual"] * 3 + ["formal"])["accuracy"] == 100


def test_hugging_face_judge_and_perplexity(tmp_path):
    transformers = pytest.importorskip("transformers", reason="needs the 'hf' extra")
    import tokenizers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<s>": 0, "a": 1, "b": 2}, "<s>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    config = transformers.GPT2Config(
        vocab_size=3,
        n_embd=4,
        n_layer=1,
        n_head=1,
        bos_token_id=0,
        eos_token_id=0,
        pad_token_id=0,
        id2label={0: "NO", 1: "YES"},
    )
    language_model, judge = transformers.GPT2LMHeadModel(config), transformers.GPT2ForSequenceClassification(config)
    # With its last norm's gain at zero, each model gives the same logits at every place: (0, log 3, 0) and (0, 1).
    for model, head, logit in (language_model, language_model.lm_head, math.log(3)), (judge, judge.score, 1):
        model.transformer.ln_f.weight.data.zero_()
        model.transformer.ln_f.bias.data.fill_(0.25)
        head.weight.data.zero_()[1] = logit
        model.save_pretrained(tmp_path / type(model).__name__)
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>").save_pretrained(
            tmp_path / type(model).__name__
        )
    names = {
        "judge": str(tmp_path / type(judge).__name__),
        "language_model": str(tmp_path / type(language_model).__name__),
    }
    scores = ef.evaluate(["a", "a", "a"], ["a a b", "b", "a"], to=["yes", "no", "yes"], **names)
    assert scores["accuracy"] == pytest.approx(200 / 3)
    assert scores["perplexity"] == pytest.approx((0.6**3 * 0.2**2) ** (-1 / 5), rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "nothing to score"),
        ((["a", "b"], ["a"]), "2 sources but 1 in outputs"),
        ((["a", "b"], ["a", "b"], [["x", "y", "z"]] * 2), "transposed"),
        ((["a", ""], ["a", "b", "c", ""]), "2 sources but 3 in outputs"),
        ((["a"], ["a"], [[""]]), "every reference is blank"),
        ((["a"], ["a"], None, None, "casual"), "both a judge"),
        ((["a"], ["a"], None, toy.corpus(10), "angry"), "unknown style 'angry'"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(ef.InputError, match=message):
        ef.evaluate(*arguments)
