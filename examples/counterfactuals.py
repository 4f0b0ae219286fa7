"""The smallest change to each sentence's vector that flips a Hugging Face classifier.

It needs the `hf` extra.
"""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import emb2emb_fast as ef

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
model, tokenizer = AutoModelForSequenceClassification.from_pretrained(NAME), AutoTokenizer.from_pretrained(NAME)
texts = ["A tender, funny and wise film.", "It has its moments, I suppose.", "Two hours that I will never get back."]
with torch.no_grad():
    z = model.base_model(**tokenizer(texts, padding=True, return_tensors="pt")).last_hidden_state[:, 0]

head = ef.head(model)
fgim = ef.FGIM(head, threshold=0.5, weights="auto")
result = fgim.search(z, "other")

print(fgim.why(z))
before, after = head(z).argmax(1), head(result.z).argmax(1)
for text, old, new, distance in zip(texts, before, after, result.distance, strict=True):
    print(f"{head.labels[old]} -> {head.labels[new]} by a move of {distance:.1f}: {text}")
