"""Finding what is in a text but is not prose: tags, Markdown, placeholders, links and code.

Every pattern is bounded, so that a text of opening brackets takes linear time.
"""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import regex

from emb2emb_fast.text.frequencies import Frequencies


class Kind(Enum):
    MARK = "mark"  # no model sees it, as <b> or **
    BREAK = "break"  # a mark that also ends a sentence, as <br>
    ITEM = "item"  # it stands for a word, as {name} or example.com


class Span(NamedTuple):
    start: int
    stop: int
    kind: Kind


_BLOCK_TAGS = "p|div|br|hr|li|ul|ol|dl|dt|dd|h[1-6]|table|tr|td|th|blockquote|section|article|title|option|body|html"
_ATTRIBUTES = r"""(?:\s(?:"[^"<]{0,2000}+"|'[^'<]{0,2000}+'|[^<>]){0,2000}+|/)?>"""
_DOMAIN_ENDINGS = frozenset({"com", "org", "net", "edu", "gov", "io", "co", "uk", "ca", "de", "eu", "info", "biz"})

_BREAK = rf"""
      <!--(?:(?!<!--).)*?-->
    | <(?P<raw>script|style|pre)\b(?:(?!<(?P=raw)\b).)*?</(?P=raw)>
    | </?(?:{_BLOCK_TAGS}){_ATTRIBUTES}
    | ^(?P<fence>```|~~~).*?(?:^(?P=fence)|\Z)
    | \|(?<=^[ ]{{0,3}}\|[^\n]{{0,500}})                        # between a table's cells
    | ^\[[^\[\]\n]{{1,100}}\]:[ ]\S+                            # a link's definition
"""
_ITEM = r"""
      <code\b(?:(?!<code\b).)*?</code>
    | (?<!`)`[^`\n]{1,200}`(?!`)
    | (?:https?://|www\.)(?:[^\s<>"()\[\]*]|\([^\s<>()]{0,100}\))+(?<![.,;:!?'_~])
    | \w[\w.+-]{0,63}@\w[\w-]{0,63}(?:\.\w+)+
    | \$?\{\{[^{}\n]{0,200}\}\} | \$?\{[^{}\n]{0,200}\}         # {{ name }}, ${name}, {0:>5}, {% if %}
    | (?<!\d)%(?:\(\w{1,40}\)|\d\$)?[-+\#0]?\d{0,3}(?:\.\d{1,2})?[sdifrx@](?!\w)
    | %\w{1,40}% | \$(?-i:[A-Z_]{2}\w*) | (?-i:\[[A-Z][A-Z_\d ]{1,40}\])(?![(\[])
    | (?<!\w):[a-z_]{2,40}:(?!\w)                              # :smile:
    | &(?!nbsp;)(?:[a-z]{2,10}|\#x?[\da-f]{1,6});
"""
_MARK = rf"""
      </?[a-z][\w:-]{{0,40}}{_ATTRIBUTES}
    | &nbsp;
    | ^[ \t]{{0,8}}\K(?:\#{{1,6}}|>+|[-+*](?:[ ]\[[ x]\])?|\d{{1,3}}[.)])(?=[ ])
    | !?\[(?=[^\[\]]{{0,300}}\][(\[])
    | \]\((?:[^()\n]|\([^()\n]{{0,100}}\)){{0,2000}}+\) | \]\[[^\[\]\n]{{0,100}}\]
    | (?<![\w*])\*{{1,3}}(?=[^\s*]) | (?<=[^\s*])\*{{1,3}}(?![\w*]) | ~~
"""
_DOMAIN = r"""(?<![\w.@/-])(?:[\w-]{1,63}\.){1,8}(?P<ending>(?-i:[a-z]{2,24}|[A-Z]{2,4}))\b(?![-@])
    (?P<path>(?::\d{1,5})?[/?][^\s<>"()\[\]*]*[\w/])?
"""
_FLAGS = regex.VERBOSE | regex.IGNORECASE | regex.MULTILINE | regex.DOTALL
_MARKUP = regex.compile(f"(?P<break>{_BREAK})|(?P<item>{_ITEM})|(?P<mark>{_MARK})|{_DOMAIN}", _FLAGS)
# Corpora write _num_ for a number.
_UNDERSCORES = regex.compile(r"(?<!\w)(_{1,3})(?!num_)[^\s_](?:[^_]{0,300}[^\s_])?(\1)(?!\w)")
_MAY_HOLD_MARKUP = regex.compile(r"[<\[{`*_~%$&@:#>|]|\w\.\w|^[ \t]*(?:[-+]|\d+[.)])", regex.MULTILINE)


def find_markup(text: str, words: Frequencies) -> list[Span]:
    """The spans in order. None overlaps another."""
    if not _MAY_HOLD_MARKUP.search(text):
        return []
    spans: list[Span] = []
    for span in sorted([*_matches(text, words), *_underscores(text)], key=lambda span: span.start):
        if not spans or span.start >= spans[-1].stop:
            spans.append(span)
    return spans


def _matches(text: str, words: Frequencies) -> Iterator[Span]:
    for match in _MARKUP.finditer(text):
        if not match["ending"]:
            yield Span(*match.span(), Kind(match.lastgroup))
            continue
        # "cold.the" lacks a space, while "worst.com" and "menu.pdf" are names.
        ending = match["ending"].lower()
        if match["path"] or ending in _DOMAIN_ENDINGS or not words.is_common(ending):
            yield Span(*match.span(), Kind.ITEM)


def _underscores(text: str) -> Iterator[Span]:
    """They mark emphasis only in pairs, since a name in code may open with one."""
    for match in _UNDERSCORES.finditer(text):
        yield Span(*match.span(1), Kind.MARK)
        yield Span(*match.span(2), Kind.MARK)
