"""An instruction-tuned `transformers` model as a writer: a causal one with a chat template, or an encoder-decoder."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from emb2emb_fast import huggingface
from emb2emb_fast.errors import InputError
from emb2emb_fast.ops.int8_linear import Int8Linear, int8_pays
from emb2emb_fast.training.teacher import packed, prompts
from emb2emb_fast.training.teacher.protocols import Answer

ENDLESS = "the answer did not end"

_LENGTH_FACTOR, _LENGTH_SLACK = 1.5, 6  # an answer's tokens, from its source's
_MOST_TOKENS = 1024  # of the sources that are answered together
_PADDED_ROWS = 8  # that `generate` takes at a time on a CPU, since each holds a whole prompt


class LanguageModel:
    def __init__(self, name: str, examples: Sequence[prompts.Example], device: torch.device) -> None:
        self._examples = examples
        self._is_causal = not huggingface.load_config(name).is_encoder_decoder
        kind = "AutoModelForCausalLM" if self._is_causal else "AutoModelForSeq2SeqLM"
        self._tokenizer, network = huggingface.load(kind, name, as_stored=True)
        if self._is_causal and not self._tokenizer.chat_template:
            raise InputError(f"the teacher {name} has no chat template; take a model that is tuned on instructions")
        self._network = _placed(network.requires_grad_(False), device)
        self._stops = _stop_tokens(self._tokenizer, network)
        self._packed = packed.PackedDecoder(network, self._stops)

    @torch.no_grad()
    def __call__(self, texts: list[str], style: str) -> list[Answer]:
        longest = max(map(len, self._tokenizer(texts, add_special_tokens=False).input_ids))
        if len(texts) > 1 and len(texts) * longest > _MOST_TOKENS:
            return self(texts[: len(texts) // 2], style) + self(texts[len(texts) // 2 :], style)
        if longest > _MOST_TOKENS:
            return [Answer("", ENDLESS)]
        limit = int(_LENGTH_FACTOR * longest) + _LENGTH_SLACK
        examples = prompts.examples_for(style, self._examples)
        rows = [self._prompt(text, style, examples) for text in texts]
        if self._packed.serves(max(map(len, rows)) + limit):
            # With two other texts beside them, the opening is the same for every batch, and so it is remembered.
            others = [self._prompt(text, style, examples) for text in ("A", "b")]
            opening = packed.shared_opening([*rows, *others])
            written = self._packed(opening, [row[len(opening) :] for row in rows], limit)
        else:
            size = _PADDED_ROWS if self._network.device.type == "cpu" else len(rows)
            written = [own for at in range(0, len(rows), size) for own in self._generate(rows[at : at + size], limit)]
        return [self._answer(tokens) for tokens in written]

    def _prompt(self, text: str, style: str, examples: Sequence[prompts.Example]) -> list[int]:
        if not self._is_causal:
            return self._tokenizer(prompts.instruction(text, style, examples)).input_ids
        prompt = self._tokenizer.apply_chat_template(
            prompts.conversation(text, style, examples),
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        return self._tokenizer(prompt, add_special_tokens=False).input_ids

    def _generate(self, rows: Sequence[list[int]], limit: int) -> list[list[int]]:
        width, filler = max(map(len, rows)), min(self._stops)

        def padded(row: list[int], value: int) -> list[int]:
            padding = [value] * (width - len(row))
            return padding + row if self._is_causal else row + padding

        device = self._network.device
        found = self._network.generate(
            input_ids=torch.tensor([padded(row, filler) for row in rows], device=device),
            attention_mask=torch.tensor([padded([1] * len(row), 0) for row in rows], device=device),
            max_new_tokens=limit,
            eos_token_id=sorted(self._stops),
            pad_token_id=filler,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,  # most of a rewrite repeats its source
            no_repeat_ngram_size=0,
        )
        return found[:, width if self._is_causal else 1 :].tolist()

    def _answer(self, tokens: list[int]) -> Answer:
        end = next((at + 1 for at, token in enumerate(tokens) if token in self._stops), None)
        text = self._tokenizer.decode(tokens[:end], skip_special_tokens=True)
        return Answer(text.partition("\n")[0], ENDLESS if end is None else None)


def _placed(network: Any, device: torch.device) -> Any:
    """On a CPU, one Linear at a time goes from its stored type to int8, so the whole is never held in float32."""
    if device.type != "cpu":
        return network.to(device)
    if network.config.model_type in packed.FAMILIES and int8_pays():  # others may read a weight themselves
        for path in [path for path, module in network.named_modules() if type(module) is nn.Linear]:
            parent, _, name = path.rpartition(".")
            linear = network.get_submodule(path)
            setattr(network.get_submodule(parent), name, Int8Linear(linear.weight, linear.bias))
    return network.float()


def _stop_tokens(tokenizer: Any, network: Any) -> frozenset[int]:
    """Those that end an answer or a line."""
    ends = network.generation_config.eos_token_id
    ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
    spellings = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    breaks = [token for token, spelling in enumerate(spellings) if "\n" in spelling]
    return frozenset(token for token in (*ends, *breaks) if token is not None)
