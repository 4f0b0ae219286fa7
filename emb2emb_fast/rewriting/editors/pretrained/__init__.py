"""Emb2Emb on a pretrained denoiser: move each token's vector, and decode."""
