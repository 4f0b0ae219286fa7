"""The `emb2emb` command. It parses arguments and prints, and imports torch only once a command runs."""
