"""Triton kernels, for a GPU without nvcc. Each module is imported only when it is about to run."""
