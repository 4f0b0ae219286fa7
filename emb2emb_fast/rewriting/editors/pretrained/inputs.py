"""Making a text ready for the decoder: its moved latent, and how readily each of its tokens is copied."""

from collections.abc import Sequence
from typing import NamedTuple

from emb2emb_fast.autoencoders.denoiser.module import MAX_TOKENS
from emb2emb_fast.autoencoders.denoiser.search import Request
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.rewriting.editors.pretrained.settings import PretrainedSettings
from emb2emb_fast.text.typed import Typed

_DOUBTFUL = 0.25  # a token that is this likely to change is not drafted

Span = tuple[int, int]


class Text(NamedTuple):
    """A passage, or a rewrite of it that goes through once more."""

    shown: Typed
    protected: set[str]  # spellings
    log_probability: float = 0.0  # of that rewrite


class Input(NamedTuple):
    request: Request
    word_needs: list[float]  # for each word that was shown, the probability that it takes an edit
    log_probability: float


def prepare(
    model: DenoisingModel, texts: Sequence[Text], style: int, settings: PretrainedSettings, strength: float
) -> list[Input | None]:
    """None for a text that is too long."""
    if not texts:
        return []
    denoiser = model.autoencoder
    tokenized = denoiser.tokenize([text.shown.text for text in texts])
    rows = [own.tokens for own in tokenized]
    read = model.read(rows)
    all_needs = read.token_logits[:, style].sigmoid().cpu().split(read.layout.lengths)
    moved = model.move(denoiser.latents(rows), [style] * len(rows)).split(read.layout.lengths)
    hold = settings.hold * (1 / strength - 1)

    inputs: list[Input | None] = []
    for text, (tokens, spans), own, z in zip(texts, tokenized, all_needs, moved, strict=True):
        if len(tokens) > MAX_TOKENS:
            inputs.append(None)
            continue
        needs = own.tolist()[len(denoiser.before) :][: len(tokens) + 1]  # the last is the end's
        leanings = [hold - settings.push * strength * need for need in needs]
        words = [_tokens_in(word, spans) for word in text.shown.spans]
        for spelling, places in zip(text.shown.spellings, words, strict=True):
            for place in places if spelling in text.protected else ():
                leanings[place] = hold + settings.protection
        doubtful = [place for place, need in enumerate(needs) if need > _DOUBTFUL]
        word_needs = [max((needs[place] for place in places), default=0.0) for places in words]
        inputs.append(Input(Request(z, [*tokens, denoiser.end], leanings, doubtful), word_needs, text.log_probability))
    return inputs


def _tokens_in(word: Span, tokens: Sequence[Span]) -> list[int]:
    return [place for place, (start, stop) in enumerate(tokens) if start < word[1] and word[0] < stop]
