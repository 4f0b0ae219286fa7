"""PyTorch that suits a GPU: cuDNN, and steps of a fixed shape that seldom wait for the host and can be graphed."""
