"""Proves the GPU kernels on the machine where they are to run. `ops/supervisor.py` starts it as a process."""
