"""The two networks that judge a latent vector, as Mai et al. built them."""

from torch import nn


def new_classifier(latent_size: int, styles: int) -> nn.Sequential:
    """Gives the second style's logit when there are two, and one logit a style when there are more."""
    outputs = 1 if styles == 2 else styles
    return nn.Sequential(
        nn.Linear(latent_size, latent_size), nn.ReLU(), nn.Dropout(0.5), nn.Linear(latent_size, outputs)
    )


def new_discriminator(latent_size: int) -> nn.Sequential:
    """Gives the logit that a vector came from the encoder and not from a mapping."""
    return nn.Sequential(nn.Linear(latent_size, 300), nn.ReLU(), nn.Linear(300, 300), nn.ReLU(), nn.Linear(300, 1))
