"""Each part of blank and fill against a plain version on Python lists, on a processor and in a GPU's fixed shapes."""

import math
import random
from contextlib import nullcontext
from itertools import combinations
from pathlib import Path

import mock_gpu
import msgspec
import pytest
import torch
import toy
from torch.utils._python_dispatch import TorchDispatchMode

import emb2emb_fast as ef
from emb2emb_fast.models.aspects import Aspect, Aspects
from emb2emb_fast.models.storage import load_model
from emb2emb_fast.rewriting.editors.blank_fill import proposals, search, tables
from emb2emb_fast.rewriting.editors.blank_fill.editor import source_of
from emb2emb_fast.rewriting.editors.blank_fill.lexicon import Lexicon
from emb2emb_fast.rewriting.editors.blank_fill.scoring import Scorer, odds_of_each_token
from emb2emb_fast.rewriting.editors.blank_fill.settings import BlankFillSettings
from emb2emb_fast.text.passages import Reader
from emb2emb_fast.text.tokenizer import END, MASK, PAD

FOLDER = Path(__file__).parent / "formats" / "1"
TEXTS = [
    "with all due respect , the judge hid a lamp .",
    "the <b>baker</b> sold Zorblat 3 , no kidding",
    "with all due respect",
]
TARGET, SETTINGS = ef.Target(0, 1), BlankFillSettings()
needs_mock = pytest.mark.skipif(torch.cuda.is_available(), reason="the mock is for machines without a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_mock)])
def device(request):
    on_gpu = request.param == "cuda"
    with mock_gpu.plugged_in() if on_gpu else nullcontext(), ef.use_backend("torch"), torch.no_grad():
        yield torch.device(request.param)


def table(rows, device):
    width = max(map(len, rows))
    return torch.tensor([[*row, *[PAD] * (width - len(row))] for row in rows], device=device)


def rows_of(words):
    return [[word for word in row if word != PAD] for row in words.tolist()]


class Batch:
    """Some sources, random drafts of them, and a plain way to read those."""

    def __init__(self, device):
        self.model = load_model(FOLDER).to(device)
        self.plain = load_model(FOLDER)
        self.vocabulary = vocabulary = self.model.vocabulary
        reader = Reader(self.model.config.text, vocabulary.words)
        self.sources = [source_of(reader.passages(text)[0], vocabulary.words) for text in TEXTS]
        self.lexicon = Lexicon(vocabulary, self.sources, device)
        self.scorer = Scorer(self.model, self.lexicon, odds_of_each_token(self.model), TARGET, SETTINGS)
        self.originals = rows_of(self.lexicon.sources)

        self.form = {token: word for word, token in vocabulary.writable.items()} | {MASK: "<mask>"}
        self.is_fixed = {}
        for ids, source in zip(self.originals, self.sources, strict=True):
            self.form |= dict(zip(ids, [*source.forms, "<end>"], strict=True))
            self.is_fixed |= dict(zip(ids, [*source.fixed, True], strict=True))

        draw = random.Random(0)
        self.owners, self.drafts = [0, 1, 2] * 8, []
        for owner in self.owners:
            ids, draft = self.originals[owner], []
            pool = [vocabulary.writable[word] for word in ("respect", "kidding", "the", "lamp")]
            for word in ids:
                draft += draw.sample(pool, draw.choice([0, 0, 0, 1]))
                draft += [word] if self.is_fixed[word] or draw.random() < 0.8 else []
            self.drafts.append(draft)
        self.words = table(self.drafts, device)

    def tokens(self, draft):
        special = {"<end>": (END,), "<mask>": (MASK,), "": ()}
        forms = map(self.form.get, draft)
        return [
            token for form in forms for token in (special[form] if form in special else self.vocabulary.pieces(form))
        ]

    def logit(self, tokens):
        return self.plain.text_classifier(torch.tensor([tokens]))[0, TARGET.style].item()

    def word_logit(self, word):
        return 0 if self.is_fixed.get(word) else self.logit([*self.tokens([word]), END]) - self.logit([END])

    def wrong(self, word):
        return max(-self.word_logit(word) - SETTINGS.neutral_word_logit, 0)

    def surprisal(self, word):
        return 0 if self.form[word] in ("", "<end>") else self.vocabulary.words.surprisal(self.form[word])

    def rarity(self, word):
        return max(self.surprisal(word) - 4, 0)


@pytest.fixture
def batch(device):
    return Batch(device)


def assert_close(found, wanted):
    assert any(wanted)
    assert found.tolist() == pytest.approx(wanted, abs=2e-3)


def test_splice(device):
    draw, cases = random.Random(0), []
    for _ in range(60):
        row, fill = (draw.choices(range(1, 99), k=draw.randint(least, 5)) for least in (1, 0))
        cases.append((row, *sorted(draw.choices(range(len(row) + 1), k=2)), fill))
    rows, starts, stops, fills = zip(*cases, strict=True)
    start, stop, sizes = (torch.tensor(own, device=device) for own in (starts, stops, [*map(len, fills)]))
    spliced = tables.splice(table(rows, device), start, stop, table([[*fill, 7] for fill in fills], device), sizes)
    assert rows_of(spliced) == [row[:a] + fill + row[b:] for row, a, b, fill in cases]


def test_slots_take_and_spread(device):
    values = torch.randn(3, 4, 2, device=device)
    in_use = values[..., 0] > 0
    slots = tables.Slots(in_use)
    assert len(slots) == (int(in_use.sum()) if device.type == "cpu" else 12)
    assert torch.equal(slots.take(values), values[slots.rows, slots.columns])
    assert torch.equal(slots.spread(slots.take(values), -1), values.masked_fill(~in_use[..., None], -1))


def test_the_best_of_each_identity_is_fresh_unless_it_was_seen(device):
    identities, scores, seen = torch.randint(6, (9, 12)), torch.randint(3, (9, 12)).float(), torch.randint(6, (9, 2))
    wanted = [
        [
            own not in old and at == max((k for k in range(12) if ids[k] == own), key=values.__getitem__)
            for at, own in enumerate(ids)
        ]
        for ids, values, old in zip(identities.tolist(), scores.tolist(), seen.tolist(), strict=True)
    ]
    assert tables.is_fresh(identities.to(device), scores.to(device), seen.to(device)).tolist() == wanted


def test_the_lexicon_spells_hashes_and_traces_drafts(batch):
    assert rows_of(batch.lexicon.tokens(batch.words)) == [*map(batch.tokens, batch.drafts)]
    first = batch.originals[0]
    written = batch.vocabulary.writable["with"]
    same, other = [written, *first[1:]], [first[1], first[0], *first[2:]]
    hashes = batch.lexicon.identities(table([first, same, other, [*first, PAD]], batch.model.device)).tolist()
    assert hashes[0] == hashes[1] == hashes[3] != hashes[2]
    assert batch.lexicon.draft(0, [written, first[2], first[-1], PAD]) == ["with", 2]


def test_what_is_fixed_and_sealed(bundled):
    model = bundled._model
    (passage,) = Reader(model.config.text, model.vocabulary.words).passages(
        "Sadly I paid Taco Bell's $5 for AWFUL zorp :)"
    )
    forms, fixed, sealed = source_of(passage, model.vocabulary.words)
    assert [form for form, flag in zip(forms, fixed, strict=True) if not flag] == ["sadly", "i", "paid", "for", "awful"]
    assert [form for form, flag in zip(forms, sealed, strict=False) if flag] == ["bell", "'s", "$", "5", ")"]


def test_each_term_and_their_sum(batch):
    scorer, words, drafts, weights = batch.scorer, batch.words, batch.drafts, SETTINGS
    owners, tokens = torch.tensor(batch.owners, device=words.device), batch.lexicon.tokens(words)

    def changed(draft, source):
        grams = [
            [set(zip(*(row[k:] for k in range(n)), strict=False)) for row in (draft, source)] for n in (1, 2, 3, 4)
        ]
        longer = max(len(draft), len(source))
        return sum(max(longer - n, 0) - len(new & old) for n, (new, old) in enumerate(grams))

    def echoes(draft):
        def repeats(at, earlier):
            return batch.form[draft[at]] == batch.form[draft[earlier]] and draft[at] - draft[earlier] != at - earlier

        echoing = [at for at in range(len(draft)) if any(repeats(at, earlier) for earlier in range(max(at - 3, 0), at))]
        return sum(batch.rarity(draft[at]) for at in echoing)

    def kept(word):
        is_content = abs(batch.word_logit(word)) < weights.neutral_word_logit
        return weights.removal_cost * batch.surprisal(word) + weights.content_cost * batch.rarity(word) * is_content

    def worst_window(own):
        classifier = batch.plain.text_classifier
        embedded = classifier.embedding(torch.tensor([PAD] * 3 + own))
        logits = torch.stack(
            [classifier.output(classifier.filters(embedded[at : at + 4].flatten()).relu()) for at in range(len(own))]
        )
        return max(-(logits[:, 1] - logits[:, 0]).min().item() - weights.neutral_window_logit, 0)

    def fluency(own):
        network, row = batch.plain.language_model, torch.tensor(own)
        features = network(row[None], torch.tensor([TARGET.style]))[0]
        return ((features * network.embedding(row)).sum(1) + network.output_bias[row]).clamp(max=0).sum().item()

    logits = [batch.logit(batch.tokens(draft)) for draft in drafts]
    capped = [weights.style_cap - math.log1p(math.exp(0.7 * (weights.style_cap - logit))) / 0.7 for logit in logits]
    terms = [
        (weights.style_reward, scorer.capped(scorer.logit(words)), capped),
        (-weights.wrong_style_cost, scorer.wrong_words(words), [sum(map(batch.wrong, draft)) for draft in drafts]),
        (
            -weights.edit_cost,
            scorer.changed_ngrams(words, owners),
            [changed(draft, batch.originals[owner]) for draft, owner in zip(drafts, batch.owners, strict=True)],
        ),
        (-weights.echo_cost, scorer.echoes(words), [*map(echoes, drafts)]),
        (1, scorer.kept(words), [sum(kept(word) for word in draft if word in batch.is_fixed) for draft in drafts]),
        (
            weights.addition_credit,
            scorer.added(words),
            [sum(batch.surprisal(word) for word in draft if word not in batch.is_fixed) for draft in drafts],
        ),
        (-weights.wrong_style_cost, scorer.wrong_window(tokens), [worst_window(batch.tokens(own)) for own in drafts]),
        (1, scorer.fluency(tokens), [fluency(batch.tokens(draft)) for draft in drafts]),
    ]
    for _, found, wanted in terms:
        assert_close(found, wanted)
    totals = [sum(weight * wanted[row] for weight, _, wanted in terms) for row in range(len(drafts))]
    assert_close(scorer.full_score(words, scorer.cheap_score(words, owners)).value, totals)


def test_drift_counts_only_the_other_aspects(batch):
    batch.model.aspects = Aspects([Aspect("a", ["x", "y"]), Aspect("b", ["x", "y"])])
    device = batch.model.device
    batch.scorer._source_shares = torch.tensor([[0.5, 0.5, 0.5, 0.5], [0.9, 0.1, 0.2, 0.8]], device=device)
    odds = torch.tensor([[0.1, 0.9, 0.7, 0.3]] * 2, device=device).logit()
    assert_close(batch.scorer.drift(odds, torch.tensor([0, 1], device=device)), [0.2, 0.5])


def test_the_spans_that_are_chosen(batch):
    words, settings = batch.lexicon.sources, msgspec.structs.replace(SETTINGS, spans=4)
    going = torch.tensor([True, True, False], device=words.device)
    spans = proposals.choose_spans(words, batch.scorer.logit(words), going, batch.lexicon, batch.scorer, settings)
    found = [
        [(a, b) for a, b, used in zip(*row, strict=True) if used]
        for row in zip(*(own.tolist() for own in spans), strict=True)
    ]
    assert found[2] == []
    for row in 0, 1:
        ids, sealed = batch.originals[row], batch.sources[row].sealed
        gains = {}
        for a, b in combinations(range(len(ids)), 2):
            if b - a <= settings.longest_span and not any(map(batch.is_fixed.get, ids[a:b])):
                gain = batch.logit(batch.tokens([*ids[:a], MASK, *ids[b:]])) - batch.logit(batch.tokens(ids))
                gains[a, b] = gain + settings.span_word_weight * sum(map(batch.wrong, ids[a:b]))
        worth = {(a, b): gain - settings.span_cost * (b - a - 1) for (a, b), gain in gains.items()}
        gaps = {(at, at): gains.get((at, at + 1), 0) for at in range(len(ids)) if not sealed[at]}
        wanted = [*sorted(worth.values(), reverse=True)[:4], *sorted(gaps.values(), reverse=True)[:2]]
        assert [(worth | gaps)[span] for span in found[row]] == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(
    ("fill", "wanted"),
    [
        ("with the respect", [0, "the", 3]),
        ("due respect", [2, 3]),
        ("with all", [0, 1]),
        ("all with", ["all", "with"]),
        ("with all all due respect", [0, 1, "all", 2, 3]),
        ("with with due due respect", [0, "with", 2, "due", 3]),
    ],
)
def test_a_fill_that_repeats_a_word_keeps_it(batch, fill, wanted):
    device = batch.model.device
    fills = table([[batch.vocabulary.writable[word] for word in fill.split()]], device)
    start, stop, sizes = torch.tensor([[0], [4], [len(wanted)]], device=device)
    found = proposals.recognize_kept_words(batch.lexicon.sources[:1], start, stop, fills, sizes, batch.lexicon)
    assert batch.lexicon.draft(0, found[0].tolist()) == wanted


def test_a_draft_must_hold_a_word_and_leave_no_marks_empty(batch):
    ids = batch.originals[1]
    drafts = [ids, ids[:2] + ids[3:], ids[1:], [ids[1], ids[-1]]]
    assert search.is_sound(table(drafts, batch.model.device), batch.lexicon).tolist() == [True, False, True, False]


@needs_mock
@pytest.mark.parametrize("rounds", [1, 3])
@pytest.mark.parametrize("count", [1, 16])
def test_a_gpu_is_waited_for_once_and_then_once_a_round(rounds, count):
    with mock_gpu.plugged_in() as gpu, ef.use_backend("torch"):
        model = load_model(FOLDER).to("cuda")
        method = model.config.methods["auto"]
        settings = method.settings | {"rounds": rounds, "enough_style": 1e6}
        model.config.methods["auto"] = msgspec.structs.replace(method, settings=settings)
        rewriter = ef.Rewriter(model)
        texts = toy.in_style(toy.frames(count), "formal")
        rewriter.rewrite(texts[:1], "casual")  # sends the writable words
        gpu.waits = 0
        assert all("kidding" in own[0] for own in rewriter.rewrite(texts, "casual", n=3))
        assert 1 + min(rounds, 2) <= gpu.waits <= 1 + rounds


@needs_mock
def test_on_a_gpu_no_shape_depends_on_the_words():
    class Shapes(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            shapes.append(getattr(result, "shape", None))
            return result

    found = []
    with mock_gpu.plugged_in(), ef.use_backend("torch"), torch.no_grad():
        model = load_model(FOLDER).to("cuda")
        reader, writable = Reader(model.config.text, model.vocabulary.words), [*model.vocabulary.writable.values()]
        for text in (
            "warm up",
            "with all due respect , the judge hid a lamp",
            "the baker sold a rope in the barn no kidding",
        ):
            shapes, sources = [], [source_of(reader.passages(text)[0], model.vocabulary.words)]
            with Shapes():
                search.search(
                    model,
                    odds_of_each_token(model),
                    sources,
                    writable,
                    TARGET,
                    msgspec.structs.replace(SETTINGS, rounds=1),
                )
            found.append([shape for shape in shapes if shape and len(shape) > 1])
    assert len(found[1]) > 500
    assert found[1] == found[2]
