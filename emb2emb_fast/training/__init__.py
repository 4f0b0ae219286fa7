"""Training every part of a model with one shared loop."""
