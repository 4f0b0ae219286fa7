"""Language models for perplexity. Each gives every text's surprisal in nats, and the tokens that it is over."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast import huggingface
from emb2emb_fast.errors import InputError
from emb2emb_fast.evaluation.batches import map_padded
from emb2emb_fast.ops.checks import check_count
from emb2emb_fast.text.limits import checked_texts
from emb2emb_fast.text.words import word_forms

LanguageModel = Callable[[Sequence[str]], list[tuple[float, int]]]

_DISCOUNT = 0.75
_BOUNDARY = " "  # no word is a space


class NgramLanguageModel:
    """Interpolated Kneser-Ney of this `order`, over the lower-cased words of `texts` and each one's end.

    It is a `language_model` for `evaluate`. All unseen words count as one. Tokenized text is split on spaces. With
    `tokenize`, typed text is split into words first.
    """

    def __init__(self, texts: Sequence[str], order: int = 3, tokenize: bool = False) -> None:
        check_count("order", order, 6)
        self._order, self._split = order, word_forms if tokenize else str.split
        counts = Counter(gram for text in checked_texts(texts) if text.strip() for gram in self._grams(text))
        if not counts:
            raise InputError("the language model has no text to learn from")
        self._levels: list[tuple[Counter[tuple[str, ...]], ...]] = []
        for _ in range(order):
            totals: Counter[tuple[str, ...]] = Counter()
            for gram, count in counts.items():
                totals[gram[:-1]] += count
            self._levels.insert(0, (counts, totals, Counter(gram[:-1] for gram in counts)))
            counts = Counter(gram[1:] for gram in counts)  # below the top, a count is of distinct contexts

    def __call__(self, texts: Sequence[str]) -> list[tuple[float, int]]:
        rows = ([-math.log(self._probability(gram)) for gram in self._grams(text)] for text in texts)
        return [(sum(row), len(row)) for row in rows]

    def _grams(self, text: str) -> Iterator[tuple[str, ...]]:
        words = [*[_BOUNDARY] * (self._order - 1), *self._split(text.lower()), _BOUNDARY]
        return zip(*(words[at:] for at in range(self._order)), strict=False)

    def _probability(self, gram: tuple[str, ...]) -> float:
        chance = 1 / (len(self._levels[0][0]) + 1)
        for size, (counts, totals, kinds) in enumerate(self._levels, 1):
            if total := totals[context := gram[-size:-1]]:
                chance = (max(counts[gram[-size:]] - _DISCOUNT, 0) + _DISCOUNT * kinds[context] * chance) / total
        return chance


class NeuralLanguageModel:
    """The Hugging Face causal model of this `name` or folder, as a `language_model` for `evaluate`.

    It reads each text as it stands, after its start token.
    """

    def __init__(self, name: str) -> None:
        self._name, (self._tokenizer, self._model) = name, huggingface.load("AutoModelForCausalLM", name)

    def __call__(self, texts: Sequence[str]) -> list[tuple[float, int]]:
        tokenizer, most = self._tokenizer, self._tokenizer.model_max_length
        start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        rows = [[start, *row] for row in tokenizer(list(texts), add_special_tokens=False)["input_ids"]]
        if (longest := max(map(len, rows))) > most:
            raise InputError(f"an output has {longest:,} tokens, but {self._name} reads at most {most:,}")
        return list(zip(map_padded(rows, start, self._surprisal), (len(row) - 1 for row in rows), strict=True))

    def _surprisal(self, tokens: Tensor, mask: Tensor) -> Tensor:
        if tokens.shape[1] == 1:
            return tokens.new_zeros(len(tokens))
        logits = self._model(tokens[:, :-1], attention_mask=mask[:, :-1]).logits
        each = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten(), reduction="none")
        return (each.view(len(tokens), -1) * mask[:, 1:]).sum(1)
