"""Results as a terminal shows them."""

import re
from difflib import SequenceMatcher
from typing import Any

_SCORES = {"accuracy": "accuracy", "self_bleu": "self-BLEU", "bleu": "BLEU", "perplexity": "perplexity"}
_PIECE = re.compile(r"[\w'’]+|\s+|.")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def score_table(scores: dict[str, Any]) -> str:
    keys = [key for key in _SCORES if key in scores]
    lines = [" " * 8 + "".join(f"{_SCORES[key]:>12}" for key in keys)]
    for name, row in ("output", scores), ("copy", scores["copy"]):
        lines.append(f"{name:8}" + "".join(f"{row[key]:12.2f}" for key in keys))
    return "\n".join([*lines, f"{scores['count']} texts; BLEU signature {scores['bleu_signature']}"])


def mark_changes(source: str, text: str, color: bool) -> str:
    """`text` on one line, with what was removed in red or [-...-], and what was added in green or {+...+}."""
    removed, added = ("\x1b[31;9m{}\x1b[0m", "\x1b[32;1m{}\x1b[0m") if color else ("[-{}-]", "{{+{}+}}")
    old, new = (_PIECE.findall(_CONTROL.sub(" ", version)) for version in (source, text))
    parts = []
    for tag, a, b, c, d in SequenceMatcher(str.isspace, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            parts += new[c:d]
        else:
            parts += [
                form.format("".join(pieces)) for form, pieces in ((removed, old[a:b]), (added, new[c:d])) if pieces
            ]
    return "".join(parts)
