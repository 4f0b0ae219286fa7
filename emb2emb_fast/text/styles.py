"""Style names, in which letter case never matters."""

from collections.abc import Iterable, Mapping, Sequence

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.limits import MAX_STYLES, check_texts
from emb2emb_fast.text.names import fold


def find_style(name: str | None, styles: Sequence[str]) -> int:
    if name is None:
        raise InputError(f"name the style to aim for: one of {', '.join(styles)}")
    # A stored model may have two styles that differ only in how an accent is composed, so that is ignored last.
    for form in str.casefold, fold:
        forms = [form(style) for style in styles]
        if isinstance(name, str) and form(name.strip()) in forms:
            return forms.index(form(name.strip()))
    raise InputError(f"unknown style {name!r}; choose from {', '.join(styles)}")


def check_style_names(names: list[str]) -> None:
    if not isinstance(names, list):
        raise InputError(f"the styles must be a list of names, got {names!r}")
    if not 2 <= len(names) <= MAX_STYLES:
        raise InputError(f"there must be from 2 to {MAX_STYLES} styles, got {len(names)}")
    for number, name in enumerate(names):
        if not isinstance(name, str) or not name or name != name.strip():
            raise InputError(f"a style's name must be a string with no space around it, got {name!r}")
        if find_style(name, names[: number + 1]) != number:
            raise InputError(f"the style {name!r} is named twice")


def check_style_mapping(examples: Mapping[str, Iterable[str]]) -> None:
    if not isinstance(examples, Mapping):
        raise InputError(f"expected a mapping from each style's name to its texts, got {type(examples).__name__}")
    check_style_names(list(examples))
    if len({fold(name) for name in examples}) < len(examples):
        raise InputError("a style is named twice, with its accents composed in two ways")


def check_styles(examples: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """Each style's texts, less the blank ones."""
    check_style_mapping(examples)
    groups = {}
    for name, texts in examples.items():
        groups[name] = [
            text for text in check_texts(texts, f"the texts of {name!r}", missing_as_blank=True) if text.strip()
        ]
        if not groups[name]:
            raise InputError(f"the style {name!r} has no text")
    return groups
