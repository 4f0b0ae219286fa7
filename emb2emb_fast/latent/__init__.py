"""Networks and searches on latent vectors. Tensors only, no text."""
