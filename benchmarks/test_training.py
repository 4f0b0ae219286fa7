"""Steps of training. The weights are untrained, which changes no step's time."""

import copy
from dataclasses import replace

import pytest
import torch
from harness import on_gpu
from torch.nn import functional as F

import emb2emb_fast as ef
from emb2emb_fast.text.batching import pad
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.training import latent_models, recipes, stages
from emb2emb_fast.training.assembly import new_model
from emb2emb_fast.training.corpus import Corpus
from emb2emb_fast.training.embeddings import encode
from emb2emb_fast.training.examples import Examples
from emb2emb_fast.training.loop import fastest_step
from emb2emb_fast.training.sources import AutoencoderSource
from emb2emb_fast.training.steps import Step


def test_mapping_step(race, rewriter, reviews):
    """Mai et al.'s unsupervised step on 64 vectors: the mapping, its three losses and the discriminator."""
    model, recipe = copy.deepcopy(rewriter._model), recipes.Recipe()
    parts = {model.mappings.requires_grad_(): 5e-5, model.discriminator.requires_grad_(): 1e-5}
    mapping, critic = copy.deepcopy([model.mappings[1], model.discriminator])
    optimizers = [torch.optim.Adam(part.parameters(), 1e-5) for part in (critic, mapping)]
    loss = latent_models.style_mapping_loss(model, recipe)
    step = fastest_step(loss, parts, model.device)
    tokens = pad([model.vocabulary.tokenizer.encode(text) for text in reviews[1][:64]]).to(model.device)
    z = model.autoencoder.encode_tokens(tokens)

    def descend(optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def published(z):
        moved = z + mapping.mapping_out[0](F.selu(mapping.mapping_in[0](z)))
        real, fake = critic(torch.cat([z, moved.detach()])).chunk(2)
        descend(optimizers[0], (F.softplus(-real) + F.softplus(fake)).mean() / 2)
        task = (F.softplus(-model.classifier(moved)).mean() + 1 - F.cosine_similarity(moved, z).mean()) / 2
        descend(optimizers[1], task + recipe.adversarial_weight * F.softplus(-critic(moved)).mean())

    rivals = {"published": lambda: published(z), "encoding again": lambda: published(model.autoencoder(tokens))}
    for contender in 5 * [ours := lambda: step([z.view(2, 32, -1)], 1), *rivals.values()]:
        contender()
    expected = loss(z.view(2, 32, -1)).detach()
    torch.testing.assert_close(ours(), expected)
    race("Mapping step", "64 vectors", ours, rivals)


@pytest.mark.parametrize(("preset", "size"), [("paper", 1024), ("standard", 512)])
def test_an_epoch_against_s2s_freeze(race, shared, preset, size):
    """Both take the same pairs of Wikipedia sentences. "encoding" is the one-off cost of their vectors."""
    if on_gpu():
        pytest.skip("the corpus is kept on the CPU")
    torch.manual_seed(0)
    pairs = [ef.read_texts(shared(f"data/wiki/s{side}.train")) for side in (1, 2)]
    with pytest.warns(UserWarning, match="left out"):
        examples = Examples(None, None, pairs, None, ((), ()), None)
    recipe = recipes.reshape(recipes.choose_recipe(preset, 1, None), None, None, size)
    tokenizer = Tokenizer.train(examples.words, recipe.vocabulary)
    ours, theirs = (
        new_model(examples, tokenizer, recipe, AutoencoderSource(), name) for name in ("emb2emb", "s2s-freeze")
    )
    sides = stages._sides(Corpus.of(examples, ours.vocabulary.pieces))
    by_length = replace(sides[1], lengths=sides[0].lengths.maximum(sides[1].lengths))
    batches = by_length.batches(recipe.batch_tokens)[:8]
    rows = torch.cat(batches)
    theirs.autoencoder.requires_grad_(False)
    rates = {ours.mapping: 1e-4, ours.discriminator: 1e-5}
    fast = fastest_step(latent_models.pair_mapping_loss(ours, recipe), rates, ours.device)

    def encoding():
        return [encode(ours, side.select(rows)) for side in sides]

    vectors = list(zip(*(z.split(latent_models.BATCH) for z in encoding()), strict=True))

    def seq2seq(recipe):
        step = Step(stages.seq2seq_loss(theirs, *sides, recipe), {theirs.mapping: 1e-4})
        return lambda: [step([batch], 1) for batch in batches]

    def emb2emb():
        return [fast(batch, 1) for batch in vectors]

    rivals = {"S2S-Freeze": seq2seq(recipe), "teacher forcing 1": seq2seq(replace(recipe, teacher_forcing=1))}
    assert all(torch.stack(contender()).isfinite().all() for contender in (emb2emb, *rivals.values()))
    race(f"Emb2Emb's epoch, {preset} sizes", f"{len(rows)} pairs", emb2emb, rivals | {"encoding": encoding}, turns=3)
