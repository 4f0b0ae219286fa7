"""An untrained task on a base, or a trained one that is to learn more; and what it takes from the pairs' words."""

import math
from collections import Counter
from collections.abc import Sequence

import msgspec
import torch

from emb2emb_fast.autoencoders.denoiser.module import Denoiser
from emb2emb_fast.autoencoders.denoiser.source import load_tokenizer
from emb2emb_fast.models.config import (
    AdapterConfig,
    CheckerConfig,
    CheckerNetworkConfig,
    DenoisingComponents,
    DenoisingConfig,
    MethodConfig,
    PretrainedBase,
    SequenceMappingConfig,
)
from emb2emb_fast.models.denoising import DenoisingModel
from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.rewriting.checkers.trained import TrainedSettings
from emb2emb_fast.rewriting.editors.pretrained.settings import PretrainedSettings
from emb2emb_fast.rewriting.parts import stored
from emb2emb_fast.text.rules import MAX_PASSAGE_WORDS, TextRules, guess_language, rules_for
from emb2emb_fast.text.tokenizer import Tokenizer
from emb2emb_fast.text.words import has_letters, word_forms
from emb2emb_fast.training.assembly import capitalized_words
from emb2emb_fast.training.denoising.lessons import Lesson, written_tokens
from emb2emb_fast.training.pairs import Pair

_MAPPING_LAYERS, _MAPPING_SIZE, _RANK, _CHECKER_SIZE = 2, 512, 16, 128
_IDLE_SHARE = 0.6  # writers of plain pairs also make edits that the task does not need, such as of spelling
_MOST_WORDS = 100_000
_LEAST_PASSAGE_WORDS = 48
_MOST_NEVER_NAMES = 2000
_SHORTLIST = 8192
_MOST_NOVELTY = 0.08


def new_model(
    base: tuple[str, str | None], pairs: Sequence[Pair], styles: list[str], language: str | None
) -> DenoisingModel:
    serialized = load_tokenizer(*base)
    denoiser = Denoiser.on(base, serialized)
    seen = _word_counts(pairs)
    counts = dict.fromkeys(denoiser.whole_words(), 1) | dict(seen.most_common(_MOST_WORDS))
    width = denoiser.latent_size
    config = DenoisingConfig(
        text=_text_rules(pairs, language or guess_language(seen), counts),
        base=PretrainedBase(*base),
        styles=styles,
        components=DenoisingComponents(
            SequenceMappingConfig(_MAPPING_LAYERS, min(_MAPPING_SIZE, 4 * width)),
            AdapterConfig(_RANK),
            CheckerNetworkConfig(_CHECKER_SIZE),
        ),
        methods={
            "auto": MethodConfig("pretrained", stored(PretrainedSettings(idle_share=0.0 if styles else _IDLE_SHARE)))
        },
        checker=CheckerConfig("trained", stored(TrainedSettings())),
    )
    model = DenoisingModel(config, denoiser, Vocabulary(Tokenizer(serialized), counts))
    model.writable.fill_(False)
    return model


def add_words(model: DenoisingModel, pairs: Sequence[Pair]) -> None:
    """To a model that is trained further."""
    counts = Counter(model.vocabulary.words.counts) | _word_counts(pairs)
    model.vocabulary = Vocabulary(model.vocabulary.tokenizer, dict(counts.most_common(_MOST_WORDS)))
    rules = model.config.text
    never_names = dict.fromkeys([*rules.never_names, *_style_words(pairs, rules.capitalized)])
    model.config.text = msgspec.structs.replace(rules, never_names=tuple(never_names))


def extend_shortlist(model: DenoisingModel, lessons: Sequence[Lesson]) -> None:
    """With what the targets add to their sources, and then the base's commonest tokens, which have the lowest ids.

    A token that was written only once stands for those that were not yet. If many of these would be missing, as for
    few pairs in a language that is not the base's first, the decoder may write anything.
    """
    written, ordinary = written_tokens(lessons), model.autoencoder.ordinary_tokens()
    commonest = set(ordinary[:_SHORTLIST])
    novel = sum(count == 1 and token not in commonest for token, count in written.items())
    ranked = list(dict.fromkeys([*(token for token, _ in written.most_common()), *ordinary]))
    chosen = ordinary if novel > _MOST_NOVELTY * written.total() else set(ranked[:_SHORTLIST]) & set(ordinary)
    model.writable[torch.tensor(sorted(chosen), device=model.device)] = True


def _word_counts(pairs: Sequence[Pair]) -> Counter[str]:
    return Counter(form for text in _texts(pairs) for form in word_forms(text))


def _texts(pairs: Sequence[Pair]) -> list[str]:
    return list(dict.fromkeys(text for pair in pairs for text in pair[:2]))


def _text_rules(pairs: Sequence[Pair], language: str, counts: dict[str, int]) -> TextRules:
    lengths = sorted(len(word_forms(pair.source)) for pair in pairs)
    usual = math.ceil(1.25 * lengths[99 * len(lengths) // 100])
    rules = rules_for(language, counts, min(max(usual, _LEAST_PASSAGE_WORDS), MAX_PASSAGE_WORDS))
    capitalized = tuple(dict.fromkeys([*rules.capitalized, *capitalized_words(_texts(pairs))]))
    return msgspec.structs.replace(rules, capitalized=capitalized, never_names=_style_words(pairs, capitalized))


def _style_words(pairs: Sequence[Pair], names: Sequence[str]) -> tuple[str, ...]:
    """The words that an edit nearly always takes away."""
    seen: Counter[str] = Counter()
    removed: Counter[str] = Counter()
    for pair in pairs:
        old, new = set(word_forms(pair.source)), set(word_forms(pair.target))
        seen.update(old if old != new else ())
        removed.update(sorted(old - new))
    found = [form for form, count in removed.most_common() if count >= max(0.8 * seen[form], 3)]
    return tuple(form for form in found if has_letters(form) and form not in names)[:_MOST_NEVER_NAMES]
