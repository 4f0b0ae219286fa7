"""The papers' experiments, trade-off sweeps, and their reports."""
