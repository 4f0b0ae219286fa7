"""Autoencoders: text to one vector and back."""
