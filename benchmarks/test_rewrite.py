import pytest
import torch
from harness import on_gpu


def test_auto_against_flan_t5(race, rewriter, reviews):
    if on_gpu():
        pytest.skip("its target is for two cores")
    transformers = pytest.importorskip("transformers", reason="the rival needs the 'hf' extra")
    name, texts, styles = reviews
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small").eval()
    prompts = sorted((f"Make this {style}: {text}" for text, style in zip(texts, styles, strict=True)), key=len)

    def ours():
        groups = {
            style: [text for text, own in zip(texts, styles, strict=True) if own == style]
            for style in styles[:: len(styles) - 1]
        }
        return [output for style, group in groups.items() for output in rewriter.rewrite(group, to=style)]

    @torch.no_grad()
    def flan():
        for at in range(0, len(prompts), 100):
            batch = tokenizer(prompts[at : at + 100], return_tensors="pt", padding=True)
            tokenizer.batch_decode(model.generate(**batch, do_sample=False, max_new_tokens=24))

    assert sum(output != text for output, text in zip(ours(), texts, strict=True)) > 0.9 * len(texts)
    race("auto", f"{name}, 1000 sentences", ours, {"flan-t5-small": flan}, turns=1)
