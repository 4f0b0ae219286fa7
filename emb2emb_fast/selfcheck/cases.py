"""The case for each operation in `ops/catalogue.py`."""

from emb2emb_fast.selfcheck import decoding, fgim, layers, training

CASES = {
    "FGIM": fgim.RELU,
    "full-loss FGIM": fgim.FULL_LOSS,
    "FGIM on any head": fgim.ANY_HEAD,
    "FGIM on a large head": fgim.LARGE_HEAD,
    "nearest-point FGIM": fgim.NEAREST,
    "greedy decoding": decoding.GREEDY,
    "greedy decoding of a large model": decoding.LARGE_GREEDY,
    "beam search": decoding.BEAM,
    "offset_layer": layers.OFFSET_LAYER,
    "cosine_loss": layers.COSINE_LOSS,
    "a training step": training.STEP,
    "training in half precision": training.HALF_PRECISION,
}
