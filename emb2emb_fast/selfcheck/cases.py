"""The case for each operation in `ops/catalogue.py`."""

from emb2emb_fast.selfcheck import decoding, fgim, layers, training

CASES = {
    "FGIM": fgim.RELU,
    "greedy decoding": decoding.GREEDY,
    "greedy decoding of a large model": decoding.LARGE_GREEDY,
    "beam search": decoding.BEAM,
    "offset_layer": layers.OFFSET_LAYER,
    "cosine_loss": layers.COSINE_LOSS,
    "a training step": training.STEP,
    "training in half precision": training.HALF_PRECISION,
}
