"""Putting an untrained model together, around a new autoencoder or one that exists."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise

import msgspec

from emb2emb_fast.autoencoders.kinds import new_autoencoder
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import (
    ClassifierConfig,
    LanguageModelConfig,
    MappingConfig,
    ModelConfig,
    PairComponents,
    PairConfig,
    StyleComponents,
    StyleConfig,
    System,
    TextClassifierConfig,
)
from emb2emb_fast.models.kinds import build_model
from emb2emb_fast.models.styles import FillingModel
from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.text.rules import MAX_PASSAGE_WORDS, TextRules, guess_language, rules_for
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.text.words import split_words
from emb2emb_fast.training.disk import TextStore
from emb2emb_fast.training.examples import Examples
from emb2emb_fast.training.recipes import Recipe
from emb2emb_fast.training.sources import AutoencoderSource

_MOST_WORDS = 100_000
_STYLE_PASSAGE_WORDS = 40
_CASED_SAMPLE = 20_000  # passages
_MOST_CAPITALIZED = 2000


def new_model(
    examples: Examples,
    tokenizer: Tokenizer,
    recipe: Recipe,
    source: AutoencoderSource,
    system: System,
    plain: bool = False,
) -> Model:
    """It has no methods and no checker until it has been calibrated."""
    autoencoder, base = source.autoencoder or new_autoencoder(recipe.autoencoder, tokenizer), source.model
    counts = dict.fromkeys(base.vocabulary.words.counts if base else (), 1)
    counts.update(examples.words.most_common(_MOST_WORDS))

    config = _config(examples, _text_rules(examples, counts, base), recipe, source, system)
    if isinstance(config, PairConfig) and system == "emb2emb" and not plain:
        config.components.text_classifier = TextClassifierConfig(*recipe.critic)
    config.fills_blanks = source.fills_blanks if source.autoencoder else recipe.mask > 0
    config.taught = base.config.taught if base else source.autoencoder is None and recipe.mask > 0 and recipe.teach
    model = build_model(config, autoencoder, Vocabulary(tokenizer, counts))
    if source.filling_model and isinstance(model, FillingModel):
        _start_from(source.filling_model, model)
    return model


def _config(
    examples: Examples, text: TextRules, recipe: Recipe, source: AutoencoderSource, system: System
) -> ModelConfig:
    mapping = MappingConfig(*recipe.mapping)
    if examples.paired:
        return PairConfig(text=text, system=system, components=PairComponents(mapping))
    if examples.aspects is None:
        return ModelConfig(text=text)

    language_model = None
    if recipe.mask and source.filling_model:
        language_model = source.filling_model.config.components.language_model
    elif recipe.mask and (source.autoencoder is None or source.fills_blanks):
        language_model = LanguageModelConfig(*recipe.language_model)
    classifier = ClassifierConfig("funnel" if recipe.wang else "wide")
    components = StyleComponents(TextClassifierConfig(*recipe.critic), classifier, mapping, language_model)
    return StyleConfig(text=text, aspects=examples.aspects.all, components=components)


def _text_rules(examples: Examples, counts: dict[str, int], base: Model | None) -> TextRules:
    most = _STYLE_PASSAGE_WORDS if examples.aspects else MAX_PASSAGE_WORDS
    if base is not None:
        most = min(most, base.config.text.passage_words)
    passage_words = min(max(math.ceil(1.25 * examples.usual_words()), 16), most)
    rules = rules_for(examples.language or guess_language(examples.words), counts, passage_words)
    capitalized = dict.fromkeys([*rules.capitalized, *capitalized_words(examples.texts)])
    return msgspec.structs.replace(rules, capitalized=tuple(capitalized))


def capitalized_words(texts: Sequence[str] | TextStore) -> list[str]:
    """The commonest words that nearly always have a capital inside a sentence: names, and in German the nouns."""
    capitalized: Counter[str] = Counter()
    every: Counter[str] = Counter()
    for number in range(0, len(texts), len(texts) // _CASED_SAMPLE + 1):
        text = texts[number]
        words = split_words(text)
        for before, word in pairwise(words):
            if before.form == "," or (before.form[-1].isalnum()):
                every[word.form] += 1
                capitalized[word.form] += text[word.start : word.end].istitle()
    found = (form for form, count in capitalized.most_common() if count >= max(0.9 * every[form], 2))
    return list(islice(found, _MOST_CAPITALIZED))


def _start_from(warm: FillingModel, model: FillingModel) -> None:
    """Its language model already knows the language, and its offsets already say "fill a blank"."""
    learned = warm.language_model.state_dict()
    for name in "style_input", "style_output":
        learned[name] = learned[name].mean(0).expand(len(model.styles), -1)
    model.language_model.load_state_dict(learned)
    model.fill_offsets.weight.data.copy_(warm.fill_offsets.weight.mean(0))
