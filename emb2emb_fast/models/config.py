"""What config.json holds in the present format, but for the autoencoder's sizes, which each kind declares itself.

These classes are the stored schema. A change to one needs a new format version, and a step in migrations.py.
"""

import re
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from emb2emb_fast.errors import InputError
from emb2emb_fast.models.aspects import Aspect
from emb2emb_fast.text.rules import TextRules

Size = Annotated[int, Meta(ge=1)]
System = Literal["emb2emb", "s2s-scratch", "s2s-pretrain", "s2s-mlp", "s2s-freeze"]

# What a reader may say of a rewrite. A trained checker's outputs are in this order.
VERDICTS = ("ok", "style", "grammar", "meaning")
OK, STYLE, GRAMMAR, MEANING = range(4)


class Stored(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a config."""


class PretrainedBase(Stored, frozen=True):
    """A model on the Hugging Face Hub, or in a folder of its own, that a folder builds on, and does not hold."""

    name: str
    revision: Annotated[str, Meta(pattern=r"^[0-9a-f]{40}$")] | None  # None for a folder

    def __post_init__(self) -> None:
        if self.revision is not None and not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", self.name):
            raise ValueError(f"{self.name!r} is no name on the Hugging Face Hub")


class MethodConfig(Stored, frozen=True):
    editor: str  # a name in the table of editors, whose own class declares the settings
    settings: dict[str, object]
    checked: Annotated[int, Meta(ge=1, le=64)] = 1  # the checker may prefer any of this many candidates to the first


class CheckerConfig(Stored, frozen=True):
    kind: str
    settings: dict[str, object]


class TextClassifierConfig(Stored, frozen=True):
    embedding_size: Size
    filters: Size


class LanguageModelConfig(Stored, frozen=True):
    embedding_size: Size
    hidden_size: Size


class TransducerConfig(Stored, frozen=True):
    words: str  # those that have a vector of their own and that it may write, with spaces between them
    own_size: Size
    word_size: Size
    encoder_size: Size  # of each direction
    decoder_size: Size
    head_size: Size


class ClassifierConfig(Stored, frozen=True):
    """The one that reads z."""

    kind: Literal["wide", "funnel"]  # Mai et al.'s one layer as wide as z, or Wang et al.'s of 100 and 50


class MappingConfig(Stored, frozen=True):
    kind: str
    layers: int


class StyleComponents(Struct, forbid_unknown_fields=True):
    text_classifier: TextClassifierConfig
    classifier: ClassifierConfig
    mapping: MappingConfig
    language_model: LanguageModelConfig | None = None  # a model that has one also has offsets for filling blanks
    transducer: TransducerConfig | None = None  # a model that has one also has a language model, and a rater


class PairComponents(Struct, forbid_unknown_fields=True):
    mapping: MappingConfig
    text_classifier: TextClassifierConfig | None = None  # it tells the pairs' targets from their sources


class SequenceMappingConfig(Stored, frozen=True):
    layers: Annotated[int, Meta(ge=1, le=64)]
    hidden_size: Size


class AdapterConfig(Stored, frozen=True):
    rank: Size


class CheckerNetworkConfig(Stored, frozen=True):
    size: Annotated[int, Meta(ge=32, multiple_of=32)]


class DenoisingComponents(Struct, forbid_unknown_fields=True):
    mapping: SequenceMappingConfig
    adapter: AdapterConfig
    checker: CheckerNetworkConfig


class ModelConfig(Struct, kw_only=True, forbid_unknown_fields=True, tag_field="kind", tag="autoencoder"):
    text: TextRules
    base: PretrainedBase | None = None
    fills_blanks: bool = False  # whether the autoencoder was trained on masked spans
    taught: bool = False  # whether it saw style labels as it learned to fill them
    methods: dict[str, MethodConfig] = {}
    checker: CheckerConfig | None = None
    training: dict[str, object] = {}  # a record for people; no result depends on it

    def __post_init__(self) -> None:
        if self.methods and self.checker is None:
            raise ValueError("it has methods but no checker")

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class StyleConfig(ModelConfig, kw_only=True, tag="styles"):
    aspects: list[Aspect]
    components: StyleComponents


class PairConfig(ModelConfig, kw_only=True, tag="pairs"):
    system: System
    components: PairComponents


class DenoisingConfig(ModelConfig, kw_only=True, tag="denoising"):
    styles: list[str]  # none for plain pairs
    components: DenoisingComponents


def checked_system(name: str) -> System:
    for system in get_args(System):
        if name == system:
            return system
    raise InputError(f"unknown system {name!r}; choose from {', '.join(get_args(System))}")
