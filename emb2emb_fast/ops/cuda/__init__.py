"""Launching the kernels of csrc/cuda. Whatever they need of the weights is made afresh, on the device."""
