"""The steps of a rewrite, in the order split, select, propose, check, assemble. Each returns its result."""
