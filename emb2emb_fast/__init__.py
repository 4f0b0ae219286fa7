"""Rewrite text in the latent space of a frozen autoencoder: encode, move the vector, decode.

Whatever __init__.pyi does not list is private. Names load on first use, so importing this is instant.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
