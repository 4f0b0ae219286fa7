"""A frozen pretrained encoder-decoder, whose latent is one vector for each token."""
