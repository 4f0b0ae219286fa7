"""Bringing a folder of any released format up to the present one, a version at a time.

A step works on plain dictionaries, and spells out the values that it fills in. Then neither a renamed class nor a
retuned default can change what an old folder writes. The tables of text rules are the one exception: a test pins them,
and they must be copied here before they change.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from torch import Tensor

from emb2emb_fast.models.vocabulary import Vocabulary
from emb2emb_fast.text.rules import guess_language, rules_for

FORMAT_VERSION = 3

Json = dict[str, Any]


class Unpacked(NamedTuple):
    config: Json
    tensors: dict[str, Tensor]
    vocabulary: Vocabulary


def check_version(version: object) -> None:
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise ValueError(f"its format_version is {version!r}, and this release reads 1 to {FORMAT_VERSION}")


def migrate(folder: Unpacked) -> Unpacked:
    while folder.config["format_version"] < FORMAT_VERSION:
        folder = _STEPS[folder.config["format_version"]](folder)
    return folder


# What release 0.1.0 had in its code.
_BLANK_FILL_1 = {
    "rounds": 3,
    "spans": 10,
    "gaps": 2,
    "longest_span": 5,
    "span_cost": 0.7,
    "span_word_weight": 0.5,
    "offset_scale": 4.0,
    "longest_fill": 5,
    "beam": 4,
    "fills": 6,
    "least_fill_score": -10.0,
    "shortlist": 24,
    "fill_weight": 0.7,
    "style_reward": 1.8,
    "style_cap": 7.0,
    "edit_cost": 0.7,
    "removal_cost": 0.75,
    "content_cost": 0.7,
    "addition_credit": 0.4,
    "drift_cost": 12.0,
    "echo_cost": 1.5,
    "wrong_style_cost": 2.0,
    "neutral_word_logit": 1.0,
    "neutral_window_logit": 2.0,
    "window_weight": 1.0,
    "enough_style": 5.0,
    "most_wrong_style": 1.0,
}
_CLAUSE_CHECKER_2 = {
    "least_confidence": 0.8175,
    "neutral_logit": 1.5,
    "clause_logit": 1.0,
    "leftover_logit": 3.0,
    "most_erased": 4.5,
    "most_invented": 3.5,
    "most_swapped": 0.5,
    "least_length": 0.4,
}


def _from_1(folder: Unpacked) -> Unpacked:
    """Format 2 names each network, and stores the text rules, the editors' settings and the checker."""
    old, counts = dict(folder.config), folder.vocabulary.words.counts
    rules = rules_for(guess_language(counts), counts, old.pop("passage_words"))
    new: Json = {"text": msgspec.to_builtins(rules), "components": {"autoencoder": old.pop("autoencoder")}}
    multipliers = old.pop("multipliers", {})
    if old["kind"] in ("styles", "pairs"):
        new["components"]["mapping"] = _named(old.pop("mapping", ("offsetnet", 1)), "kind", "layers")
    if old["kind"] == "styles":
        _styles_from_1(old, new, multipliers, bool(folder.vocabulary.writable))
    elif old["kind"] == "pairs":
        _pairs_from_1(old, new, multipliers)

    tensors = {
        f"text_classifier.{name.removeprefix('critic.')}" if name.startswith("critic.") else name: tensor
        for name, tensor in folder.tensors.items()
    }
    return Unpacked(old | new | {"format_version": 2}, tensors, folder.vocabulary)


def _styles_from_1(old: Json, new: Json, multipliers: Json, can_write: bool) -> None:
    """Moves the fields that changed from `old` to `new`."""
    is_wangs = old.pop("wang", False)
    language_model = old.pop("language_model")
    new["components"] |= {
        "text_classifier": _named(old.pop("critic"), "embedding_size", "filters"),
        "classifier": {"kind": "funnel" if is_wangs else "wide"},
        "language_model": _named(language_model, "embedding_size", "hidden_size") if language_model else None,
    }

    def moving(editor: str, move: str, multiplier: float) -> Json:
        schedule = "decaying" if is_wangs else "direction"
        return {"editor": editor, "settings": {"move": move, "multiplier": multiplier, "fgim_schedule": schedule}}

    auto = moving("climb", old.pop("best_move", "offset"), multipliers["auto"])
    if language_model and can_write:
        auto = {"editor": "blank-fill", "settings": _BLANK_FILL_1}
    moves = "offset", "mean-offset", "fgim", "offset+fgim"
    new["methods"] = {"auto": auto} | {move: moving("latent-move", move, multipliers[move]) for move in moves}
    new["checker"] = {"kind": "clauses", "settings": _CLAUSE_CHECKER_2}


def _pairs_from_1(old: Json, new: Json, multipliers: Json) -> None:
    def moving(move: str, multiplier: float) -> Json:
        return {"editor": "latent-move", "settings": {"move": move, "multiplier": multiplier}}

    edit_cost = old.pop("edit_cost", 1.0)
    new["methods"] = {"auto": moving("offset", multipliers["auto"])}
    if old["system"] == "emb2emb":
        if new["components"]["autoencoder"]["kind"] in ("lstm", "recurrent", "transformer"):
            settings = {"multiplier": multipliers["auto"], "edit_cost": edit_cost}
            settings |= {"beam": 6, "new_words": 4, "spare_steps": 12, "skip_share": 0.25}
            new["methods"]["auto"] = {"editor": "guided", "settings": settings}
        new["methods"] |= {move: moving(move, multipliers[move]) for move in ("offset", "mean-offset")}
    new["checker"] = {"kind": "cosine", "settings": {"least_cosine": 0.5, "least_length": 0.3}}


def _named(values: list[Any], *names: str) -> Json:
    return dict(zip(names, values, strict=True))


def _from_2(folder: Unpacked) -> Unpacked:
    """Format 3 adds models on a pretrained denoiser, trained checkers, and words that a capital makes no name."""
    config = folder.config | {"format_version": 3, "text": folder.config["text"] | {"never_names": []}}
    return folder._replace(config=config)


_STEPS: dict[int, Callable[[Unpacked], Unpacked]] = {1: _from_1, 2: _from_2}
