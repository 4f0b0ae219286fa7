"""The teacher route, with functions and tiny random models as teachers."""

import csv
import itertools
import re

import bases
import pytest
import torch

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main
from emb2emb_fast.rewriting.checkers.clauses import CLAUSE_LEFT, STYLE_MISSED
from emb2emb_fast.training.denoising import route
from emb2emb_fast.training.examples import Examples
from emb2emb_fast.training.loop import Run
from emb2emb_fast.training.teacher import flips, language_model, packed, prompts
from emb2emb_fast.training.teacher.classifier import StyleClassifier
from emb2emb_fast.training.teacher.ledger import Ledger
from emb2emb_fast.training.teacher.pipeline import Commission, gather_pairs
from emb2emb_fast.training.teacher.prompts import Example
from emb2emb_fast.training.teacher.protocols import Answer
from emb2emb_fast.training.teacher.sentences import Batch, Sentence, Sentences
from emb2emb_fast.training.workspace import workspace

pytestmark = pytest.mark.filterwarnings("ignore:training's verdict")

CPU = torch.device("cpu")
WORDS = {"negative": ["bad", "awful", "rude"], "positive": ["good", "great", "kind"]}
THINGS = list(itertools.permutations(["soup", "food", "waiter", "room"], 2))
STYLES = {
    style: [f"The {a} was {x} and the {b} was {y}." for a, b in THINGS for x in words for y in words]
    for style, words in WORDS.items()
}
SWAPS = dict(zip(*WORDS.values(), strict=True))
SWAPS |= {new: old for old, new in SWAPS.items()}


def flip(texts, style):
    return [re.sub(r"\w+", lambda word: SWAPS.get(word[0], word[0]), text) for text in texts]


class Noting:
    """Flips, until it has been called so often."""

    def __init__(self, calls=None):
        self.asked, self.calls = [], calls

    def __call__(self, texts, style):
        if len(self.asked) == self.calls:
            raise KeyboardInterrupt
        self.asked.append(texts)
        return flip(texts, style)


def examples(styles=STYLES):
    return Examples(styles, None, None, None, ((), ()), None)


def gather(teacher, out=None, wanted=None, seconds=None, styles=STYLES):
    run = Run(seconds, 0, progress=False)
    with workspace(out, "0" * 64, overwrite=False) as run.folder:
        return gather_pairs(run, Commission.of(teacher, examples(styles), wanted, 0), [], CPU)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    bases.save_base(folder)
    return folder


@pytest.fixture(scope="module")
def judge():
    return StyleClassifier(STYLES, Sentences(examples(), 0).rules)


@pytest.mark.parametrize(
    ("answer", "objection"),
    [
        ("The soup was good and kind and the 2 waiters were great.", None),
        (' "The soup was good and kind and the 2 waiters were great." ', None),
        ("The soup was good and kind and great and the 2 waiters were awful.", CLAUSE_LEFT),
        ("The soup was awful and rude and the 2 waiters were good.", STYLE_MISSED),
        ("The soup was good and kind and the 3 waiters were great.", flips.NUMBERS),
        ("the soup was bad and rude and the 2 waiters were awful", flips.UNCHANGED),
        ("2 were good.", flips.LENGTH),
        ("What 2 good, kind people we met there on that great day!", flips.OVERLAP),
        ("Sure! The soup was good and kind and the 2 waiters were great.", flips.CHATTER),
        ("Positive: The soup was good and kind and the 2 waiters were great.", flips.CHATTER),
        ("The soup was good and kind and the 2 waiters were great.\nEnjoy", flips.CHATTER),
        ("I'm sorry, but I can't help with that.", flips.CHATTER),
        ("...", flips.EMPTY),
    ],
)
def test_only_whole_flips_are_kept(judge, answer, objection):
    batch = Batch([Sentence("The soup was bad and rude and the 2 waiters were awful.", "negative")], "positive")
    (found,) = flips.checked(batch, [Answer(answer)], judge)
    assert found.objection == objection
    assert '"' not in found.text


def test_each_sentence_in_its_own_style_is_asked_once_and_used_both_ways():
    stray = "The soup was good and the room was kind."
    teacher = Noting()
    pairs, record = gather(teacher, styles=STYLES | {"negative": [*STYLES["negative"] * 2, stray]})
    assert sorted(itertools.chain(*teacher.asked)) == sorted(itertools.chain(*STYLES.values()))
    assert record == {"teacher": "a function", "teacher_asked": 216, "teacher_kept": 216}
    assert {pair[:2] for pair in pairs} == {pair[1::-1] for pair in pairs}
    assert all(pair.target in STYLES[pair.style] for pair in pairs)


def test_a_killed_run_goes_on_from_its_mended_table(tmp_path):
    first, second, table = Noting(calls=2), Noting(), tmp_path / "teacher-pairs.csv"
    with pytest.raises(KeyboardInterrupt):
        gather(first, tmp_path)
    assert len(rows_of(table)) > len(first.asked[0])
    table.write_text("style;source;target\r\n;;\r\npositive;It was bad.;It was mended.\r\n")

    pairs, record = gather(second, tmp_path)
    assert sorted(itertools.chain(*first.asked, *second.asked)) == sorted(itertools.chain(*STYLES.values()))
    assert pairs[0] == ("It was bad.", "It was mended.", "positive")
    assert record["teacher_kept"] == 216

    gather(flip, tmp_path, wanted=4)
    assert rows_of(table) == [["source", "target", "style"], *map(list, pairs)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["teacher-pairs-2.csv", "teacher-pairs.csv"]


def test_checkpoints_last_only_as_long_as_their_pairs(tmp_path):
    run = Run(None, 0, progress=False)
    run.folder = tmp_path / ".checkpoints"
    run.folder.mkdir()
    teacher, checkpoint, table = Noting(calls=1), run.folder / "editor.safetensors", tmp_path / "teacher-pairs.csv"
    commission = Commission.of(teacher, examples(), 4, 0)
    gather_pairs(run, commission, [], CPU)
    checkpoint.touch()
    gather_pairs(run, commission, [], CPU)
    assert checkpoint.exists()
    table.write_bytes(table.read_bytes().replace(b"soup", b"stew"))
    gather_pairs(run, commission, [], CPU)
    assert not checkpoint.exists()


def test_the_table_holds_no_formula_and_reads_back_whole(tmp_path):
    (folder := tmp_path / ".checkpoints").mkdir()
    pairs = [Example("=1+1, he said", '@ann "é"', "-ish"), Example("'=x", "'tis", "+")]
    ledger = Ledger(folder)
    ledger.add(pairs)
    ledger.progress.kept = 1
    ledger.save()
    assert all(cell.startswith("'") for row in rows_of(ledger.table)[1:] for cell in row)
    assert Ledger(folder).pairs == pairs


def test_too_few_is_an_error_that_says_why_and_what_to_do(tmp_path):
    with pytest.raises(ef.InputError, match=r"kept 0 of the teacher's 216 rewrites \(nothing changed: 216\).*stronger"):
        gather(lambda texts, style: texts, tmp_path)
    with pytest.raises(ef.InputError, match="more minutes"):
        gather(late := Noting(), tmp_path, seconds=1e-6)
    gather(rest := Noting(), tmp_path, seconds=1000)
    assert len(late.asked) == 1
    assert late.asked[0] not in rest.asked


def test_an_emb2emb_model_teaches_and_judges(bundled):
    styles = {"Negative": STYLES["negative"][:9], "positive": STYLES["positive"][:9]}
    pairs, _ = gather(bundled, wanted=2, styles=styles)
    assert all(bundled.rewrite([pair.target], pair.style) == [pair.target] for pair in pairs)
    with pytest.raises(ef.InputError, match="cannot write the style 'formal': its own are negative, positive"):
        gather("bundled", styles={"formal": styles["Negative"], "positive": styles["positive"]})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"teacher": None}, "without a teacher; give one"),
        ({"styles": None}, "needs styles"),
        ({"autoencoder": "bundled"}, "serves only"),
        ({"teacher_pairs": 0}, "whole number"),
        ({"teacher": "nowhere"}, "is no folder"),
        ({"teacher": 3}, "a teacher is"),
        ({"teacher": lambda texts, style: texts[:1]}, "gave 1 answer"),
        ({"pairs": (STYLES["negative"], STYLES["positive"])}, "must name the style"),
        ({"styles": dict(zip("01", STYLES.values(), strict=True)), "teacher": "."}, "tells a teacher nothing"),
        ({"styles": None, "table": [(text, {"stars": at % 5}) for at, text in enumerate(STYLES["negative"])]}, "scale"),
    ],
)
def test_what_cannot_work_is_refused(base, settings, message):
    with pytest.raises(ef.InputError, match=message):
        ef.train(**{"styles": STYLES, "teacher": flip, "autoencoder": f"pretrained:{base}"} | settings, progress=False)


def test_a_teacher_implies_the_default_base(monkeypatch):
    monkeypatch.setattr("emb2emb_fast.training.pipeline.train_on_denoiser", lambda run, start, *others: start[0])
    assert ef.train(STYLES, teacher=flip) == "facebook/bart-base"


def test_a_model_is_trained_on_the_pairs_and_they_can_be_used_again(base, tmp_path, monkeypatch, capsys, hub):
    tasks, train_task, out = [], route.train_task, tmp_path / "model"
    monkeypatch.setattr(route, "train_task", lambda *given: tasks.append(given[2]) or train_task(*given))
    table = {"text": [*STYLES["negative"], *STYLES["positive"]], "mood": ["negative"] * 108 + ["positive"] * 108}
    own = [f"A bad {thing}." for thing in "ABCD"], [f"A good {thing}." for thing in "ABCD"], ["Positive"] * 4
    settings = {"teacher": flip, "teacher_pairs": 4, "autoencoder": f"pretrained:{base}", "epochs": 0.1}
    rewriter = ef.train(table=table, labels="mood", pairs=own, out=out, **settings)
    assert rewriter.styles == ["negative", "positive"]
    kept = rewriter.training_record["teacher_kept"]
    assert f"kept {kept} of the teacher's {kept} rewrites" in capsys.readouterr().err
    assert len(tasks[0].pairs) == 4 + 2 * kept

    ef.upload(out, "owner/model")
    assert not any("teacher" in name for name in hub.repositories["owner/model"].files)

    def stop(run, start, task, device):
        assert task.pairs == tasks[0].pairs[4:]
        raise ef.InputError("the same pairs")

    monkeypatch.setattr(route, "train_task", stop)
    pairs = ["--table", str(out / "teacher-pairs.csv"), "--pairs", "source", "target", "--pair-styles", "style"]
    main(["train", *pairs, "--autoencoder", f"pretrained:{base}", "--out", str(tmp_path / "again")])
    assert "the same pairs" in capsys.readouterr().err


def test_the_users_pairs_serve_as_examples():
    given = [Example(f"bad {at}", f"good {at}", "Positive") for at in range(8)] + [Example("a", "b", "negative")]
    turns = prompts.conversation("Text.", "positive", prompts.examples_for("positive", given))
    assert [turn["content"] for turn in turns[1::2]] == ["good 0", "good 2", "good 4", "good 6"]
    assert turns[-1] == {"role": "user", "content": "Make it positive: Text."}


def causal(family, vocabulary=300):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3}
    tokens = {"vocab_size": vocabulary, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(family, **sizes, **heads, **tokens, tie_word_embeddings=False)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize("family", packed.FAMILIES)
@torch.no_grad()
def test_packed_rows_decode_as_each_does_alone(family):
    network, opening, rows, stops = causal(family), [5, 6, 7], [[8], [9, 10, 11, 12], [13, 14]], range(0, 300, 4)

    def alone(row):
        written = []
        while len(written) < 5 and not (written and written[-1] in stops):
            written.append(int(network(torch.tensor([opening + row + written])).logits[0, -1].argmax()))
        return written

    decoder, wanted = packed.PackedDecoder(network, stops), [*map(alone, rows)]
    assert decoder(opening, rows, 5) == wanted
    assert decoder(opening, rows[1:], 5) == wanted[1:]  # from the remembered opening


def test_language_models_answer_alike_in_any_batch_and_on_either_path(base, tmp_path, monkeypatch):
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(base)
    causal("llama", len(tokenizer)).bfloat16().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    shown, texts = [Example("bad", "good", "kind")], ["The soup was bad.", "We came on Friday", "Not very good food."]
    with pytest.raises(ef.InputError, match="no chat template"):
        language_model.LanguageModel(str(tmp_path), shown, CPU)
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.content[-24:] }}</s>{% endfor %}<s>"
    tokenizer.save_pretrained(tmp_path)

    monkeypatch.setattr(language_model, "_LENGTH_FACTOR", 0)
    chat, seq2seq = (language_model.LanguageModel(str(folder), shown, CPU) for folder in (tmp_path, base))
    answers = chat(texts, "kind")
    assert len(set(answers)) == 3
    assert seq2seq(texts, "kind") == [seq2seq([text], "kind")[0] for text in texts]
    monkeypatch.setattr(packed, "FAMILIES", ())
    assert chat(texts, "kind") == answers

    line, end = tokenizer("good\nbad", add_special_tokens=False).input_ids, tokenizer("bad").input_ids
    assert [chat._answer(tokens) for tokens in (line, end)] == [Answer("good"), Answer("bad")]
    assert chat._answer(end[:-1]).objection == language_model.ENDLESS
