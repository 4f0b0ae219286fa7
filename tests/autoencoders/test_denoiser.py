import random

import pytest
import torch
from bases import FAMILIES, save_base

import emb2emb_fast as ef
from emb2emb_fast.autoencoders.denoiser import search, source
from emb2emb_fast.autoencoders.denoiser.module import MAX_TOKENS, Denoiser, frozen
from emb2emb_fast.autoencoders.denoiser.output import Choices
from emb2emb_fast.autoencoders.denoiser.ragged import Ragged, packed_tokens
from emb2emb_fast.autoencoders.denoiser.search import Request, complete

TEXTS = ["The soup was very good.", "Awful", "We came on Friday and the waiter was not kind but rude."]


@pytest.fixture(autouse=True)
def exact():
    with ef.use_backend("reference"), torch.no_grad():
        yield


def opened(folder, family="bart"):
    network = save_base(folder, family)
    base = source.pinned(str(folder))
    return network, Denoiser.on(base, source.load_tokenizer(*base))


@pytest.fixture(scope="module")
def bart(tmp_path_factory):
    return opened(tmp_path_factory.mktemp("bart"))


@pytest.mark.parametrize("family", FAMILIES)
def test_ragged_rows_get_the_logits_and_the_gradient_that_transformers_gives_each_alone(family, tmp_path):
    network, denoiser = opened(tmp_path, family)
    sources = [own.tokens for own in denoiser.tokenize(TEXTS)]
    stack, output, opening, _ = denoiser.load_decoder(None, frozen)
    fed = [(*opening, *row) for row in reversed(sources)]
    latents = denoiser.latents(sources)
    with torch.enable_grad():
        z = torch.cat(latents).float().requires_grad_()
        tokens, layout = packed_tokens(fed, z.device)
        memory = stack.memory(z, Ragged([len(own) for own in latents], z.device))
        logits = Choices(output, sources).logits(stack.decode(tokens, layout, memory), layout)
        logits.logsumexp(1).sum().backward()

        gradients = z.grad.split([len(own) for own in latents])
        for row, ids, latent, found, gradient in zip(
            sources, fed, latents, logits.split(layout.lengths), gradients, strict=True
        ):
            states = network.get_encoder()(torch.tensor([[*denoiser.before, *row, *denoiser.after]]))[0]
            torch.testing.assert_close(latent.float(), states[0], atol=3e-3, rtol=1e-3)  # it is in half precision
            given = latent[None].float().requires_grad_()
            expected = network(encoder_outputs=(given,), decoder_input_ids=torch.tensor([ids])).logits[0]
            torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)
            (wanted,) = torch.autograd.grad(expected.logsumexp(1).sum(), given)
            torch.testing.assert_close(gradient, wanted[0], atol=1e-3, rtol=1e-3)


def plain_greedy(network, decoder, request, banned):
    """One token a pass, with no cache and no draft."""
    row = search._Row(request, decoder, banned)
    allowed = [*decoder.output.shortlist, *(set(request.source) - set(decoder.output.shortlist))]
    while not row.is_done:
        fed = torch.tensor([[*decoder.opening, *row.path.tokens]])
        logits = network(encoder_outputs=(request.latent[None],), decoder_input_ids=fed).logits[0, -1]
        best = logits[allowed].log_softmax(0).topk(search._OPTIONS + len(banned))
        row.choose({allowed[column]: score for score, column in zip(*(own.tolist() for own in best), strict=True)})
    return row.path


@pytest.mark.parametrize("family", ["bart", "gated-t5"])
def test_drafts_and_dropped_rows_change_nothing_of_greedy_decoding(family, tmp_path):
    network, denoiser = opened(tmp_path, family)
    generator, shortlist, banned = random.Random(0), [2, *range(260, 266)], {260}
    decoder = denoiser.load_decoder(shortlist, frozen)
    requests = []
    for _ in range(11):
        row = tuple(generator.choices(range(261, 267), k=generator.randint(1, 9)))
        leanings = [generator.choice([30.0, 30.0, 30.0, -1.0]) for _ in (*row, "end")]
        doubtful = generator.sample(range(len(row)), generator.randint(0, 1))
        prefix = row[: generator.randint(0, 2)]
        requests.append(Request(denoiser.latents([row])[0].float(), [*row, 2], leanings, doubtful, prefix))

    paths = complete(decoder, requests, banned)
    for path, request in zip(paths, requests, strict=True):
        expected = plain_greedy(network, decoder, request, banned)
        assert (path.tokens, path.is_whole) == (expected.tokens, expected.is_whole)
        assert path.log_probability == pytest.approx(expected.log_probability, abs=1e-2)
        assert path.tokens[: len(request.prefix)] == list(request.prefix)
        assert 260 not in path.tokens
    assert 0 < sum(path.tokens == list(request.source[:-1]) for path, request in zip(paths, requests, strict=True)) < 11


def test_a_copy_takes_one_pass(bart, monkeypatch):
    denoiser, row = bart[1], (261, 262, 263, 264, 265)
    decoder = denoiser.load_decoder([2], frozen)
    request = Request(denoiser.latents([row])[0].float(), [*row, 2], [100.0] * 6)
    passes = []
    monkeypatch.setattr(search, "packed_tokens", lambda *given: passes.append(1) or packed_tokens(*given))
    assert [path.tokens for path in complete(decoder, [request] * 7)] == [list(row)] * 7
    assert len(passes) == 1


def test_encode_pads_with_zeros_and_decode_passes_over_them(bart):
    denoiser = bart[1]
    z = denoiser.encode(TEXTS)
    alone = denoiser.encode(TEXTS[:1])
    assert z.shape[::2] == (3, 32)
    assert not z[0, alone.shape[1] :].any()
    assert denoiser.decode(z)[0] == denoiser.decode(alone)[0] != ""
    with pytest.raises(ef.InputError, match=f"at most {MAX_TOKENS}"):
        denoiser.encode(["good " * 300])


def test_special_tokens_in_a_text_are_text(bart):
    (found,) = bart[1].tokenize(["a </s> <pad>"])
    assert bart[1].text(found.tokens) == "a </s> <pad>"


def test_it_remembers_no_more_than_it_may(bart, monkeypatch):
    denoiser = bart[1]
    monkeypatch.setattr(denoiser, "remembered_bytes", 500)
    rows = [own.tokens for own in denoiser.tokenize(TEXTS)]
    assert [len(own) for own in denoiser.latents(rows)] == [len(row) + 2 for row in rows]
    assert sum(own.nbytes for own in denoiser._encoder._latents.values()) <= 500
