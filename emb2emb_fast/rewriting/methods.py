"""Runs one method on a batch of passages, and writes the results in their authors' spelling."""

from collections.abc import Sequence
from dataclasses import replace

from emb2emb_fast.rewriting import moves
from emb2emb_fast.rewriting.documents import Part
from emb2emb_fast.rewriting.editing.lexicon import Source
from emb2emb_fast.rewriting.editing.search import edit
from emb2emb_fast.rewriting.editing.settings import Settings
from emb2emb_fast.rewriting.model import MOVES, Model
from emb2emb_fast.text.batching import unpad
from emb2emb_fast.text.spelling import fixed_words, respell, sealed_gaps
from emb2emb_fast.text.tokenizer import PLACEHOLDERS

METHODS = ("auto", *MOVES)


def rewrite_parts(model: Model, parts: Sequence[Part], style: int, method: str, strength: float, beam: int) -> None:
    """Set each part's new text and its odds."""
    if method != "auto":
        versions = _move(model, parts, style, method, strength, beam)
    elif model.config.fills_blanks and model.writable_words:
        settings = Settings().at_strength(strength)
        settings = replace(settings, beam=max(beam, settings.beam), fills=max(beam, settings.fills))
        versions = edit(model, [_source(model, part) for part in parts], style, settings)
    else:
        versions = _climb(model, parts, style, strength, beam)
    for part, forms, odds in zip(parts, versions, model.style_odds(versions, style), strict=True):
        part.rewritten, part.odds = respell(part.whole, part.passage, forms, model.writable_words), odds


def _source(model: Model, part: Part) -> Source:
    fixed = fixed_words(part.whole, part.passage, model.word_counts)
    return Source(part.forms, fixed, sealed_gaps(part.passage.words, fixed))


def _move(model: Model, parts: Sequence[Part], style: int, method: str, strength: float, beam: int) -> list[list[str]]:
    autoencoder = model.autoencoder
    z = autoencoder.encode_tokens(model.tokens([part.forms for part in parts]))
    z = z + strength * model.config.multipliers[method] * moves.direction(model, z, method, style)
    rows = unpad(*autoencoder.decode_tokens(z, beam))
    return [
        _restore_words(model, part.forms, model.tokenizer.decode_words(row))
        for part, row in zip(parts, rows, strict=True)
    ]


def _climb(model: Model, parts: Sequence[Part], style: int, strength: float, beam: int) -> list[list[str]]:
    """For an autoencoder that never learned to fill blanks: the weakest mapping whose text convinces the critic."""
    versions, left = [part.forms for part in parts], list(range(len(parts)))
    for rung in (0.5, 0.7, 0.85, 1.0, 1.25, 1.6, 2.0):
        tried = _move(model, [parts[at] for at in left], style, "offset", rung * strength, beam)
        for at, forms in zip(left, tried, strict=True):
            versions[at] = forms
        left = [at for at, odds in zip(left, model.style_odds(tried, style), strict=True) if odds < 3 * strength]
        if not left:
            break
    return versions


def _restore_words(model: Model, source: Sequence[str], decoded: Sequence[str]) -> list[str]:
    """Put the source's words back where the decoder wrote what it sees of them, such as a number's placeholder.

    A placeholder that stands for no word of the source is dropped. If nothing is left, the source stays.
    """
    originals: dict[str, list[str]] = {}
    for form in source:
        originals.setdefault(model.tokenizer.decode(model.pieces(form)), []).append(form)
    forms = []
    for word in decoded:
        if originals.get(word):
            forms.append(originals[word].pop(0))
        elif not any(placeholder in word for placeholder in PLACEHOLDERS):
            forms.append(word)
    return forms or list(source)
