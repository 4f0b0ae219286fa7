from functools import partial

import torch
from baselines.decoding import BestPyTorch, Graphed, Published, as_lists
from harness import on_gpu
from workloads import repeated

from emb2emb_fast.ops import backends
from emb2emb_fast.text.batching import pad, unpad
from emb2emb_fast.text.tokenizer import END

CPU_ROWS = [1, 1000]


def our_steps_in_a_graph(autoencoder, z):
    """The library's own decoding without a kernel, in the rivals' format."""
    with backends.forcing("graph"):
        tokens, lengths = autoencoder.decode_tokens(z)
    return tokens.masked_fill_(torch.arange(tokens.shape[1]) >= lengths[:, None], END)


def test_greedy_decode(race, rewriter, reviews, rows):
    autoencoder, z = rewriter.autoencoder, rewriter.autoencoder.encode(reviews[1])
    # At batch 1, one call decodes 20 sentences in turn, since one sentence's length would be luck.
    batches = z[::50].split(1) if rows == 1 else [repeated(z, rows)]

    def over_batches(decode):
        return lambda: [decode(z) for z in batches]

    decoders = {"published": Published(autoencoder), "best PyTorch: eager": BestPyTorch(autoencoder)}
    if on_gpu():
        decoders["best PyTorch: graph"] = Graphed(autoencoder, batches[0])
        decoders["best PyTorch: graph, dropping rows"] = partial(our_steps_in_a_graph, autoencoder)
    ours, rivals = over_batches(autoencoder.decode_tokens), {name: over_batches(own) for name, own in decoders.items()}
    decoded = [tokens for batch in ours() for tokens in unpad(*batch)]
    for rival in rivals.values():
        theirs = [tokens for batch in rival() for tokens in as_lists(batch)]
        assert sum(a != b for a, b in zip(decoded, theirs, strict=True)) <= len(decoded) // 500

    weights, steps = autoencoder.decoder_weights(), sum(len(tokens) + 1 for tokens in decoded)
    flops = 2 * steps * (weights.lstm.weight_hh.numel() + weights.projection.numel() + weights.output.numel())
    case = f"{reviews[0]}, batch {rows}" + f" ({len(batches)} calls)" * (rows == 1)
    flops += 2 * len(decoded) * autoencoder.from_latent.weight.numel()
    race("Greedy decoding", case, ours, rivals, flops=flops, turns=3 if on_gpu() else 7)


def test_encode(race, rewriter, reviews):
    autoencoder = rewriter.autoencoder
    rows = [autoencoder.tokenizer.encode(text) for text in reviews[1]]
    tokens, ordered = pad(rows).to(autoencoder.device), sorted(rows, key=len)
    buckets = [pad(ordered[at : at + 100]).to(autoencoder.device) for at in range(0, len(rows), 100)]
    torch.testing.assert_close(autoencoder.encode_tokens(tokens), autoencoder(tokens), atol=1e-4, rtol=1e-4)
    rivals = {
        "published": lambda: autoencoder(tokens),
        "best PyTorch": lambda: [autoencoder(bucket) for bucket in buckets],
    }
    flops = 4 * int((tokens > 0).sum()) * autoencoder.left_to_right.weight_hh_l0.numel()
    race("Encoding", f"{reviews[0]}, batch 1000", lambda: autoencoder.encode_tokens(tokens), rivals, flops=flops)
