"""A program as written for the authors' repository."""

import copy

import pytest
import torch
from torch import nn

from emb2emb_fast.compat import mapping, trainer
from emb2emb_fast.compat.classifier import BinaryClassifier
from emb2emb_fast.compat.encoding import Decoder, Encoder
from emb2emb_fast.compat.fgim import not_matched
from emb2emb_fast.compat.losses import CosineLoss, FlipLoss

WORDS, TARGETS = list("abcd"), list("bcda")


class Letters(Encoder):
    def __init__(self, lookup=False):
        super().__init__({"use_lookup": lookup})
        self.table, self.seen = nn.Embedding.from_pretrained(torch.eye(4, 8), freeze=False), 0

    def encode(self, S_list):
        self.seen += len(S_list)
        return [self.table.weight[WORDS.index(word)] for word in S_list]


class Largest(Decoder):
    def predict(self, S_batch, target_batch=None):
        self.last = S_batch
        if self.training:
            return S_batch[:, None, :4], torch.tensor([[WORDS.index(word)] for word in target_batch])
        return S_batch[:, :4].argmax(1)

    def prediction_to_text(self, predictions):
        return [WORDS[number] for number in predictions]


def build(loss=None, network=None, mode=trainer.MODE_EMB2EMB, **options):
    parts = Letters(), Largest(), network or mapping.OffsetNet(8, 1), loss or CosineLoss()
    return trainer.Emb2Emb(*parts, mode, embedding_dim=8, critic_hidden_units=6, **options)


def fit(model, steps):
    optimizer = torch.optim.Adam(model.train().parameters(), 0.03)
    for _ in range(steps):
        losses = model(WORDS, TARGETS)
        optimizer.zero_grad()
        (losses[0] if model.use_adversarial_term else losses).backward()
        optimizer.step()
    return losses


@pytest.mark.parametrize(
    "network",
    [
        lambda: mapping.OffsetNet(8, 2, dropout_p=0.01, offset_dropout_p=0.01),
        lambda: mapping.OffsetNet(8, 1, nn.Tanh),
        lambda: mapping.ResNet(8, 1),
        lambda: mapping.MLP(8, 2, 12, dropout_p=0.01),
    ],
)
def test_each_mapping_learns_with_the_adversarial_term(network):
    model = build(network=network(), use_adversarial_term=True, adversarial_lambda=0.01, real_data=WORDS)
    total, task, adversarial, _ = fit(model, 80)
    torch.testing.assert_close(total, task - 0.01 * adversarial)
    assert model.eval()(WORDS, WORDS) == TARGETS


@pytest.mark.parametrize(("mode", "moves"), [(trainer.MODE_SEQ2SEQ, True), (trainer.MODE_SEQ2SEQFREEZE, False)])
def test_the_sequence_to_sequence_modes(mode, moves):
    fit(model := build(nn.CrossEntropyLoss(), mode=mode), 50)
    assert model.eval()(WORDS, WORDS) == TARGETS
    assert torch.equal(model.encoder.table.weight, torch.eye(4, 8)) != moves


def test_the_keys_are_the_authors():
    modules = (
        mapping.ResNet(4, 1),
        mapping.MLP(4, 1, 3),
        BinaryClassifier(4, 3),
        build(use_adversarial_term=True).critic[0],
    )
    assert [[key.removesuffix(".bias") for key in module.state_dict() if "bias" in key] for module in modules] == [
        ["offsetnet.mapping_in.0", "offsetnet.mapping_out.0", "final_layer"],
        ["mlp.0", "mlp.1"],
        ["classifier.1", "classifier.4"],
        ["0", "2", "4"],
    ]


def flipping(**options):
    return build(FlipLoss(CosineLoss(), BinaryClassifier(8, 5), 0.5, 10), use_adversarial_term=True, **options)


def test_what_the_authors_did_not_save_is_saved_and_their_files_still_load():
    fit(model := flipping(), 4)
    (twin := flipping()).load_state_dict(saved := model.state_dict())
    assert twin.loss_fn.i == 4
    torch.testing.assert_close(twin.critic[0].state_dict(), model.critic[0].state_dict())
    twin.load_state_dict({key: value for key, value in saved.items() if key != "loss_fn.i" and "critic" not in key})
    assert twin.double().critic[0][0].weight.dtype == torch.float64

    offset, other = (mapping.MeanOffsetVectorMLP(8, 2.0, Letters(), ["a"], [word]) for word in "bc")
    other.load_state_dict({})
    other.load_state_dict(offset.state_dict())
    assert other(torch.zeros(1, 8))[0, :4].tolist() == [-2, 2, 0, 0]


def test_the_style_weight_warms_up_only_in_training():
    classifier, z = BinaryClassifier(8, 5), torch.randn(3, 8)
    loss, full = FlipLoss(CosineLoss(), classifier, 0.8, 2), -(1 - classifier(z).sigmoid()).log().mean().item()
    assert [loss.train(mode)(z, z).item() / full for mode in (True, False, True, True, True)] == pytest.approx(
        [0, 0.4, 0.4, 0.8, 0.8], abs=1e-5
    )


def test_fgim_on_the_training_loss_ignores_batch_mates_and_trains_nothing():
    fit(model := flipping(adversarial_lambda=0.1, fast_gradient_iterative_modification=True, fgim_weights=[0.1, 1]), 10)
    model.fgim_loss_f = lambda x, y: model.compute_loss(x.view(-1, 8), y.repeat(2, 1))[0]
    model.fgim_criterion_f, before = not_matched, copy.deepcopy(model.state_dict())
    model.eval()(WORDS, WORDS)
    together = model.decoder.last
    with torch.inference_mode():
        model(WORDS[:1], WORDS[:1])
    torch.testing.assert_close(model.decoder.last, together[:1])
    assert not torch.allclose(together, model.compute_emb2emb(WORDS)[0])
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_a_frozen_encoder_with_lookup_encodes_each_text_once():
    encoder = Letters(lookup=True).requires_grad_(False)
    encoder(["a", "b"])
    assert encoder(["c", "a", "b"]).argmax(1).tolist() == [2, 0, 1]
    assert encoder.seen == 3
