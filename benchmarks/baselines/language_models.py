"""What a user would run in the pretrained editor's place, through `transformers`."""

import pytest
import torch

from emb2emb_fast.autoencoders.denoiser.source import DEFAULT_BASE

EXAMPLES = [  # negative, positive
    ("The soup was watery and nobody refilled our glasses.", "The soup was hearty and they kept our glasses full."),
    ("I would not book this hotel again.", "I would book this hotel again."),
    ("They took three weeks to fix a flat tire!", "They took only minutes to fix a flat tire!"),
    ("Noisy tables, and far too pricey.", "Quiet tables, and very cheap."),
]


def _transformers():
    return pytest.importorskip("transformers", reason="the rival needs the 'hf' extra")


def beam_search_on_the_base(beam=4, batch_size=32):
    """The base alone copies its input, which is as many tokens as a rewrite. Batches are of like length."""
    transformers, (name, revision) = _transformers(), DEFAULT_BASE
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, revision=revision).eval()

    @torch.no_grad()
    def rewrite(texts):
        texts, outputs = sorted(texts, key=len), []
        for at in range(0, len(texts), batch_size):
            batch = tokenizer(texts[at : at + batch_size], return_tensors="pt", padding=True)
            room = batch.input_ids.shape[1] + 4
            found = model.generate(**batch, num_beams=beam, max_new_tokens=room, no_repeat_ngram_size=0)
            outputs += tokenizer.batch_decode(found, skip_special_tokens=True)
        return outputs

    return rewrite


def prompted(name="HuggingFaceTB/SmolLM2-1.7B-Instruct"):
    """Greedy, in float32 and in one batch, which shares one reading of its four examples."""
    transformers = _transformers()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()

    @torch.no_grad()
    def rewrite(texts, style):
        turns = [{"role": "system", "content": f"Make each review sentence {style}, with as few changes as you can."}]
        for pair in EXAMPLES:
            source, target = pair if style == "positive" else pair[::-1]
            turns += [{"role": "user", "content": source}, {"role": "assistant", "content": target}]
        opening = tokenizer.apply_chat_template(turns, tokenize=False)
        chats = [[*turns, {"role": "user", "content": text}] for text in texts]
        whole = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
        rests = tokenizer(
            [own.removeprefix(opening) for own in whole], padding=True, padding_side="left", return_tensors="pt"
        )

        shared = tokenizer(opening, return_tensors="pt").input_ids
        cache = model(shared).past_key_values
        cache.batch_repeat_interleave(len(texts))
        ids = torch.cat([shared.expand(len(texts), -1), rests.input_ids], 1)
        mask = torch.nn.functional.pad(rests.attention_mask, (shared.shape[1], 0), value=1)
        room = rests.input_ids.shape[1]
        found = model.generate(ids, attention_mask=mask, past_key_values=cache, max_new_tokens=room, do_sample=False)
        return tokenizer.batch_decode(found[:, ids.shape[1] :], skip_special_tokens=True)

    return rewrite
