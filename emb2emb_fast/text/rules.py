"""The rules of a model's language. Each folder stores its own, so the tables here only serve new models."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from emb2emb_fast.errors import InputError

MAX_PASSAGE_WORDS = 80
UNDETERMINED = "und"

_CODE = "[a-z]{2,3}"
_LEAST_FUNCTION_WORDS = 0.04  # their share of a text in that language


class TextRules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """All words here are forms, as `split_words` gives them."""

    language: Annotated[str, Meta(pattern=f"^{_CODE}$")] = UNDETERMINED  # ISO 639, for the sentence splitter
    word_splitter: Literal[1] = 1  # the version of words.py that the tokenizer was trained on
    passage_words: Annotated[int, Meta(ge=1, le=MAX_PASSAGE_WORDS)] = MAX_PASSAGE_WORDS  # longer sentences are cut
    capitals_mark_names: bool = True
    capitalized: tuple[str, ...] = ()  # words that have a capital wherever they stand
    never_names: tuple[str, ...] = ()  # words of style, whose capital is emphasis unless a neighbour has one too
    after_subjects: tuple[str, ...] = ()  # an uncommon word that opens a sentence before one of these is a name
    conjunctions: tuple[str, ...] = ()  # each opens a clause
    negations: tuple[str, ...] = ()
    compounds: dict[str, tuple[str, str]] = {}  # one typed word that the training text spelled as two
    negative_clitic: tuple[str, str] | None = None  # and the word that it shortens
    clitic_hosts: dict[str, str] = {}  # each word that takes that clitic, and its spelling before it


_AUXILIARIES = "is are was were do does did has have had could would should must might need"

_RULES = {
    "en": TextRules(
        capitalized=("i",),
        after_subjects=("'s", "is", "was", "has", "had", "does", "did", "and"),
        conjunctions=("and", "but", "although", "though", "however", "while", "yet", "because"),
        negations=("not", "n't", "no", "never", "nothing", "none", "hardly", "without"),
        compounds={"cannot": ("can", "not")},
        negative_clitic=("n't", "not"),
        clitic_hosts={"can": "ca", "will": "wo", "shall": "sha"} | {verb: verb for verb in _AUXILIARIES.split()},
    ),
    "de": TextRules(
        capitals_mark_names=False,
        conjunctions=("und", "aber", "doch", "sondern", "obwohl", "weil"),
        negations=("nicht", "kein", "keine", "keinen", "nie", "niemals", "nichts"),
    ),
    "fr": TextRules(conjunctions=("et", "mais", "pourtant", "car"), negations=("ne", "pas", "jamais", "rien", "aucun")),
    "es": TextRules(conjunctions=("y", "pero", "aunque", "porque"), negations=("no", "nunca", "nada", "jamás")),
}
_FUNCTION_WORDS = {
    "en": "the and is was of to it you this that with",
    "de": "der die das und ist nicht ich ein eine sie zu mit",
    "fr": "le les et est une des pas je il du pour",
    "es": "el los las y es una por con muy del para",
}


def check_language(language: str | None) -> None:
    if language is not None and not (isinstance(language, str) and re.fullmatch(_CODE, language)):
        raise InputError(f"language must be an ISO 639 code in small letters, such as 'de', got {language!r}")


def guess_language(word_counts: Mapping[str, int]) -> str:
    """The language with rules here whose function words are commonest in a training text, if any is common."""
    found = {name: sum(word_counts.get(word, 0) for word in words.split()) for name, words in _FUNCTION_WORDS.items()}
    best = max(found, key=found.__getitem__)
    return best if found[best] > _LEAST_FUNCTION_WORDS * sum(word_counts.values()) else UNDETERMINED


def rules_for(language: str, word_counts: Mapping[str, int], passage_words: int) -> TextRules:
    """The rules of a new model."""
    rules = _RULES.get(language, TextRules())
    compounds = {whole: parts for whole, parts in rules.compounds.items() if whole not in word_counts}
    return msgspec.structs.replace(rules, language=language, passage_words=passage_words, compounds=compounds)
