"""Perplexity under a Hugging Face language model."""

import math
from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast import hub
from emb2emb_fast.errors import InputError


def perplexity(texts: Sequence[str], name: str) -> float:
    """Of the texts as they stand, each after the model's start token, pooled over all their tokens."""
    tokenizer, model = hub.load("AutoModelForCausalLM", name)
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    rows = [[start, *row] for row in tokenizer(list(texts), add_special_tokens=False)["input_ids"] if row]
    if not rows:
        raise InputError("perplexity needs at least one output that is not empty")
    if (longest := max(map(len, rows))) > tokenizer.model_max_length:
        raise InputError(f"an output has {longest:,} tokens, but {name} reads at most {tokenizer.model_max_length:,}")

    def surprisal(ids: Tensor) -> Tensor:
        logits = model(ids[:, :-1]).logits
        return F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none").view(len(ids), -1).sum(1)

    return math.exp(sum(hub.map_by_length(rows, surprisal)) / sum(len(row) - 1 for row in rows))
