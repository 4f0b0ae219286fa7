"""One module an operation: its checks, torch op, autograd rule and choice of back end."""
