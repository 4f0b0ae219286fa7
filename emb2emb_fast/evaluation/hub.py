"""Running Hugging Face models, which are an extra."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from emb2emb_fast.errors import InputError

_TOKENS_AT_ONCE = 1024


def load(kind: str, name: str) -> tuple[Any, Any]:
    """The tokenizer and the model, of the `transformers` class `kind`, from the Hub or a folder."""
    try:
        import transformers
    except ImportError as error:
        raise InputError(f"{name} needs the transformers package: install the 'hf' extra") from error
    try:
        model = getattr(transformers, kind).from_pretrained(name, use_safetensors=True)
        return transformers.AutoTokenizer.from_pretrained(name), model.eval()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the Hugging Face model {name!r}: {str(error).splitlines()[0]}") from error


def map_by_length(rows: Sequence[list[int]], run: Callable[[Any], Any]) -> list[Any]:
    """Call `run` on tensors of rows of equal length, so that nothing is padded; results keep the rows' order."""
    groups: dict[int, list[int]] = {}
    for number, row in enumerate(rows):
        groups.setdefault(len(row), []).append(number)
    results: dict[int, Any] = {}
    with torch.no_grad():
        for length, numbers in groups.items():
            size = max(_TOKENS_AT_ONCE // length, 1)
            for batch in (numbers[at : at + size] for at in range(0, len(numbers), size)):
                results.update(zip(batch, run(torch.tensor([rows[n] for n in batch])).tolist(), strict=True))
    return [results[number] for number in range(len(rows))]
