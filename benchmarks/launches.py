"""Launches each GPU kernel once on 1,000 rows of the bundled model, for a profiler to watch."""

import torch

import emb2emb_fast as ef

torch.use_deterministic_algorithms(True, warn_only=True)  # so that no variants are timed
rewriter = ef.Rewriter.load(device="cuda")
with ef.use_backend("gpu"):
    z = rewriter.autoencoder.encode(["The food was cold and the waiter was rude."] * 1000)
    rewriter.autoencoder.decode(z := z + 0.1 * torch.randn_like(z))
    ef.FGIM(rewriter.classifier, 0.9999)(z)
    ef.FGIM(
        rewriter.classifier, 0.9999, style_weight=0.5, discriminator=rewriter.discriminator, adversarial_weight=0.008
    )(z)
    ef.cosine_loss(ef.OffsetNet(z.shape[1]).cuda()(z), z).backward()
with ef.use_backend("triton"):
    ef.FGIM(rewriter.classifier, 0.9999)(z)
