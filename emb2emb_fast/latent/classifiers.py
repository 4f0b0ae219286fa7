"""The networks that judge a latent vector, as the papers built them."""

from torch import nn


def new_classifier(latent_size: int, outputs: int, wang: bool = False) -> nn.Sequential:
    """Mai et al.'s, or Wang et al.'s. Each gives logits."""
    if wang:
        hidden = nn.Linear(latent_size, 100), nn.LeakyReLU(0.2), nn.Linear(100, 50), nn.LeakyReLU(0.2)
        return nn.Sequential(*hidden, nn.Linear(50, outputs))
    return nn.Sequential(
        nn.Linear(latent_size, latent_size), nn.ReLU(), nn.Dropout(0.5), nn.Linear(latent_size, outputs)
    )


def new_discriminator(latent_size: int) -> nn.Sequential:
    """Gives the logit that a vector came from the encoder and not from a mapping."""
    return nn.Sequential(nn.Linear(latent_size, 300), nn.ReLU(), nn.Linear(300, 300), nn.ReLU(), nn.Linear(300, 1))
