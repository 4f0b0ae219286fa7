"""A stand-in for a Rewriter, for tests of what surrounds the model."""

from types import SimpleNamespace

import torch

import emb2emb_fast as ef


class Shouting:
    """Rewrites with `change`, by default into capitals."""

    autoencoder = SimpleNamespace(device=torch.device("cpu"))

    def __init__(self, change=str.upper):
        self.change = change

    def stream(self, texts, *arguments, **settings):
        return iter(self.search(texts))

    def search(self, texts, **settings):
        return [self._rewrite(text) for text in texts]

    def _rewrite(self, text):
        if not text.strip():
            return ef.Rewrite(text, text, False, 0.0)
        sentence = ef.Rewrite(text, self.change(text), True, 0.75)
        return ef.Rewrite(text, sentence.text, True, 0.75, (sentence,))
