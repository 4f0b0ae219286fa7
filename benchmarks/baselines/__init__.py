"""The rivals: the methods as published, and the best that plain PyTorch can do."""
