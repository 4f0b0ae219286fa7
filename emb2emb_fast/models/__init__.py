"""What a model folder holds: typed configs, networks, a vocabulary, and their storage and migrations."""
