"""One module a command. Its docstring is its summary, `add_flags` declares it and `run` does it."""
