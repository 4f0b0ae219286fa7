"""The GPU kernels of each operation. None serves unasked until the self-check has passed it."""

# PyTorch that suits a GPU, from `portable/`. It needs no check, and serves where no kernel does.
FLOOR = "torch"

# The back end that each kind of kernel belongs to. "tiles" is the dense FGIM, and "graph" is the floor
# replayed from a CUDA graph.
BACKEND_OF = {"cuda": "cuda", "triton": "triton", "tiles": "triton", "graph": FLOOR, "autocast": FLOOR, FLOOR: FLOOR}

# Where a model's shape could reverse the order of two kernels, each kind of model is an operation of its own.
GPU_KERNELS = {
    "FGIM": ("cuda", "triton", "tiles", "graph"),
    "full-loss FGIM": ("cuda", "tiles", "graph"),
    "FGIM on any head": ("tiles", "graph"),
    "FGIM on a large head": ("tiles", "graph"),
    "nearest-point FGIM": ("tiles",),
    "greedy decoding": ("triton", "graph"),
    "greedy decoding of a large model": ("triton", "graph"),
    "beam search": ("graph",),
    "offset_layer": ("triton",),
    "cosine_loss": ("triton",),
    "a training step": ("graph",),
    "training in half precision": ("autocast",),
}

# Forcing "cuda" on these is no error, though they have no such kernel: programs rely on it.
TAKE_THE_FLOOR_FOR_CUDA = ("LSTM encoding", "greedy decoding", "greedy decoding of a large model")
