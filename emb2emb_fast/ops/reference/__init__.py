"""Plain PyTorch: the specification of each operation, and the path for any other device."""
