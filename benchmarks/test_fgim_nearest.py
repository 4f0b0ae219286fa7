"""`weights="auto"` on real encoders' vectors: the size of its move, its constraints, and several aspects."""

import copy
import csv
from functools import partial

import generated
import pytest
import torch
from answers import assert_successes_hold
from baselines.attacks import attacks
from baselines.fgim import pgd
from torch import nn
from torch.nn import functional as F

import emb2emb_fast as ef

MINILM, DISTILBERT = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
)


@pytest.fixture(scope="module", autouse=True)
def transformers(device):
    if device != "cpu":
        pytest.skip("these cases download their encoders, and are for the CPU")
    return pytest.importorskip("transformers", reason="needs the 'benchmark' extra")


@torch.no_grad()
def embed(name, texts):
    import transformers

    tokenizer, encoder = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
    vectors = []
    for start in range(0, len(texts), 64):
        batch = tokenizer(texts[start : start + 64], padding=True, truncation=True, return_tensors="pt")
        states, mask = encoder(**batch).last_hidden_state, batch["attention_mask"][..., None]
        vectors.append(F.normalize((states * mask).sum(1)) if name == MINILM else states[:, 0])
    return torch.cat(vectors)


@pytest.fixture(scope="module")
def sentiment(shared):
    """A name, training sentences with their labels, and 256 test sentences: Yelp's if they are here."""
    try:
        train, test = (
            [ef.read_texts(shared(f"data/yelp/sentiment.{part}.{label}"))[:count] for label in (0, 1)]
            for part, count in (("train", 1500), ("test", 128))
        )
    except pytest.skip.Exception:
        return "generated", *generated.reviews(3000, seed=0), generated.reviews(256, seed=1)[0]
    mixed = [text for pair in zip(*test, strict=True) for text in pair]
    return "Yelp", train[0] + train[1], (torch.arange(3000) >= 1500).float()[:, None], mixed


@pytest.fixture(scope="module")
def minilm(sentiment):
    """A ReLU head with one logit, and test vectors."""
    _, texts, labels, test = sentiment
    return generated.trained("ReLU", 256, embed(MINILM, texts), labels), embed(MINILM, test)


@pytest.fixture(scope="module", params=["MiniLM", "DistilBERT"])
def two_logits(request, transformers, sentiment):
    if request.param == "DistilBERT":
        model = transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT)
        return request.param, ef.head(model).eval(), embed(DISTILBERT, sentiment[3][:128])
    head, z = copy.deepcopy(request.getfixturevalue("minilm"))
    last = head[-1]
    head[-1] = nn.Linear(last.in_features, 2).eval()
    head[-1].load_state_dict({name: torch.cat([-part, part]) / 2 for name, part in last.state_dict().items()})
    return request.param, head, z[:128]


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_smallest_flip(race, note, sentiment, two_logits, scale):
    name, head, z = copy.deepcopy(two_logits)
    head.requires_grad_(False)[0].weight /= scale
    z = scale * z
    ours, rivals = partial(ef.FGIM(head, 0.5, "auto", output="softmax"), z, "other"), attacks(head, z)

    def median_move(search):
        """A row that does not flip counts as infinitely far."""
        moved = search()
        return (moved - z).norm(dim=1).where(head(moved).argmax(1) != head(z).argmax(1), torch.inf).median()

    assert (head(ours()).argmax(1) != head(z).argmax(1)).all()
    own, moves = median_move(ours), {rival: median_move(search) for rival, search in rivals.items()}
    ratios = ", ".join(f"{own / move:.3f} of {rival}'s" for rival, move in moves.items())
    note(f"Median move, {name} on {sentiment[0]}, scaled by {scale}: {own:.3g}, which is {ratios}")
    assert own <= 1.05 * min(moves["DDN"], moves["FAB"])
    race("Smallest flip", f"{name}, scaled by {scale}", ours, rivals, turns=2)


@pytest.mark.parametrize("norm", [2, torch.inf])
def test_within_a_radius(race, note, minilm, norm):
    """The radius is the free search's median move, so that about half of the rows can succeed."""
    head, z = minilm
    target, free = (head(z)[:, 0] < 0).float(), ef.FGIM(head, weights="auto", norm=norm)
    radius = float(free.search(z, target).distance.median())
    fgim, rival = (
        ef.FGIM(head, weights="auto", norm=norm, radius=radius),
        partial(pgd, head, z, target, 0.9, radius, norm),
    )
    result = fgim.search(z, target)
    assert_successes_hold(result, head, target, 0.9)
    assert ((result.z.double() - z).norm(norm, dim=1) <= radius).all()
    ours, theirs = int(result.success.sum()), int(rival()[1].sum())
    note(f"Successes of {len(z)} within an L{norm} radius: {ours}, and {theirs} by 10-step PGD")
    assert ours >= theirs
    race("Constrained", f"L{norm} radius", partial(fgim, z, target), {"PGD": rival, "free": partial(free, z, target)})


@pytest.mark.parametrize("kind", ["frozen", "bounds", "sphere"])
def test_other_constraints(race, minilm, kind):
    head, z = minilm
    target, frozen, (lower, upper) = (head(z)[:, 0] < 0).float(), torch.arange(z.shape[1]) % 2 == 0, z.aminmax(dim=0)
    limit = {"frozen": frozen, "bounds": (lower, upper), "sphere": True}[kind]
    fgim, free = ef.FGIM(head, weights="auto", **{kind: limit}), ef.FGIM(head, weights="auto")
    result = fgim.search(z, target)
    assert_successes_hold(result, head, target, 0.9)
    assert result.success.all()
    holds = {
        "frozen": (result.z == z)[:, frozen],
        "bounds": (lower <= result.z) & (result.z <= upper),
        "sphere": (result.z.norm(dim=1) - 1).abs() < 1e-6,
    }
    assert holds[kind].all()
    race("Constrained", kind, partial(fgim, z, target), {"free": partial(free, z, target)})


def _cebab(path):
    """The reviews that judge both food and service."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if {row["food"], row["service"]} <= {"Negative", "Positive"}]
    labels = [[row["food"] == "Positive", row["service"] == "Positive"] for row in rows]
    return [row["text"] for row in rows], torch.tensor(labels).float()


def test_flip_one_aspect_and_hold_another(race, note, shared):
    try:
        name, train, test = "CEBaB", *(_cebab(shared(f"data/cebab/{part}.csv")) for part in ("train", "test"))
    except pytest.skip.Exception:
        name, train, test = "generated", generated.reviews(2000, 0, aspects=2), generated.reviews(256, 1, aspects=2)
    head, z = generated.trained("ReLU", 256, embed(MINILM, train[0][:2000]), train[1][:2000]), embed(MINILM, test[0])
    target = head(z).detach().sigmoid()
    target[:, 0] = target[:, 0] < 0.5
    fgim = ef.FGIM(head, weights="auto")
    result, ladder = fgim.search(z, target), ef.FGIM(head, weights=[1, 10, 100, 1000])
    assert_successes_hold(result, head, target, 0.9)
    by_ladder = ladder.search(z, target).success.float().mean()
    by_auto = result.success.float().mean()
    note(f"Flip food and hold service, {len(z)} of {name}: {by_auto:.1%} succeed, and {by_ladder:.1%} by the ladder")
    assert by_auto >= 0.98
    race("Flip and hold", name, partial(fgim, z, target), {"the ladder": partial(ladder, z, target)}, turns=3)
