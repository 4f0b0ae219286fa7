"""What a language model is told. The stock examples are model-written."""

from collections.abc import Sequence
from typing import NamedTuple

from emb2emb_fast.text.names import fold


class Example(NamedTuple):
    source: str
    target: str
    style: str  # the target's


_RULES = (
    "Rewrite each sentence in the style that I name. Change every part that has another style, and keep all other"
    " words, names and numbers. Answer with the new sentence alone."
)
_SHOWN = 4
_MOST_CHARACTERS = 200
_OPINIONS = (
    ("The rice was dry and nobody refilled our drinks.", "The rice was fluffy and they kept refilling our drinks."),
    ("I would never let them near my car again.", "I would gladly let them near my car again."),
    ("A dull story, badly acted.", "A gripping story, beautifully acted."),
    ("It stopped working after 3 weeks, so save your money!", "It still works after 3 weeks, so go and buy it!"),
)
_STOCK = (
    *(Example(bad, good, "positive") for bad, good in _OPINIONS),
    *(Example(good, bad, "negative") for bad, good in _OPINIONS),
)
_OF_ANY_STYLE = (
    Example("Gonna be late cuz the bus is stuck.", "I will be late because the bus is delayed.", "formal"),
    Example("She opens the shop and counts 12 boxes.", "She opened the shop and counted 12 boxes.", "past tense"),
    Example("Move your stupid bike off my lawn.", "Please move your bike off my lawn.", "polite"),
    _STOCK[0],
)


def examples_for(style: str, given: Sequence[Example]) -> list[Example]:
    """A few of the user's own, from all over their list; or else stock ones, which at least show the form."""
    for examples in given, _STOCK:
        usable = [
            example._replace(style=style)
            for example in examples
            if fold(example.style) == fold(style) and _is_fit_to_show(example)
        ]
        if usable:
            return usable[:: max(len(usable) // _SHOWN, 1)][:_SHOWN]
    return list(_OF_ANY_STYLE)


def conversation(text: str, style: str, examples: Sequence[Example]) -> list[dict[str, str]]:
    """It has no system message, which some chat templates refuse."""
    turns = [turn for example in examples for turn in (_request(example.source, example.style), example.target)]
    turns.append(_request(text, style))
    turns[0] = f"{_RULES}\n\n{turns[0]}"
    return [{"role": "assistant" if at % 2 else "user", "content": turn} for at, turn in enumerate(turns)]


def instruction(text: str, style: str, examples: Sequence[Example]) -> str:
    """For an encoder-decoder, which has no turns."""
    cases = [*examples, Example(text, "", style)]
    shown = [f"Sentence: {case.source}\n{case.style.capitalize()} version: {case.target}" for case in cases]
    return "\n\n".join([f"Rewrite the sentence so that it is {style}.", *shown]).rstrip()


def _request(text: str, style: str) -> str:
    return f"Make it {style}: {text}"


def _is_fit_to_show(example: Example) -> bool:
    is_short = all(len(text) <= _MOST_CHARACTERS and "\n" not in text for text in example[:2])
    return is_short and example.source != example.target
