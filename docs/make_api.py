"""Writes docs/api.md from the public names' signatures and docstrings: python docs/make_api.py"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

import emb2emb_fast as ef

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "Rewriting": ["Rewriter", "Rewrite", "Edit", "rewrite_file", "info"],
    "Training and sharing": ["train", "upload", "Autoencoder", "MappingRefitter", "import_autoencoder"],
    "Latent vectors": ["FGIM", "FGIMResult", "head", "OffsetNet", "ResNet", "MLP", "cosine_loss", "CosineLoss"],
    "Evaluation": [
        *("evaluate", "compare", "sweep", "reproduce"),
        *("Judge", "NgramJudge", "NeuralJudge", "NgramLanguageModel", "NeuralLanguageModel"),
    ],
    "Files": ["read_texts", "stream_texts", "read_table"],
    "Your own editor or checker": [
        *("Editor", "Candidate", "Options", "Passage", "Target"),
        *("Checker", "Reading", "Stance", "Verdict"),
    ],
    "Back ends and errors": ["use_backend", "instruction_sets", "InputError", "BackendError"],
}
_OPENING = """# API

`python docs/make_api.py` writes this page from the docstrings. Its examples follow `import torch` and
`import emb2emb_fast as ef`. In shapes, B counts rows, d is the latent size, and T is a sequence's length. The package
is typed, so an editor shows the types. [compat.md](compat.md) has `emb2emb_fast.compat`."""
_WIDTH = 100


def page() -> str:
    contents = [f"| {title} | {', '.join(map(_link, names))} |" for title, names in SECTIONS.items()]
    blocks = [_OPENING, "\n".join(["| For | Names |", "|---|---|", *contents])]
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        for name, thing in entries(names):
            blocks.append(f"{'####' if '.' in name else '###'} {name}")
            blocks += [*_call(name, thing), *_prose(inspect.getdoc(thing))]
    return "\n\n".join(blocks) + "\n"


def entries(names: list[str]) -> Iterator[tuple[str, object]]:
    """Each name, and after a class its own public methods and properties that have a docstring."""
    for name in names:
        thing = getattr(ef, name)
        yield name, thing
        for key, member in vars(thing).items() if inspect.isclass(thing) else ():
            is_method = isinstance(member, classmethod) or (inspect.isfunction(member) and member.__name__ == key)
            if not key.startswith("_") and (is_method or isinstance(member, property)) and member.__doc__:
                yield f"{name}.{key}", getattr(thing, key)


def signature(thing: object) -> inspect.Signature | None:
    """Without types or `self`. There is none for what users do not call."""
    if isinstance(thing, property) or thing is ef.Rewriter:
        return None
    if inspect.isclass(thing) and (issubclass(thing, Enum | Exception) or getattr(thing, "_is_protocol", False)):
        return None
    parameters = inspect.signature(thing).parameters.values()
    return inspect.Signature([one.replace(annotation=one.empty) for one in parameters if one.name != "self"])


def _link(name: str) -> str:
    return f"[`{name}`](#{name.lower()})"


def _call(name: str, thing: object) -> Iterator[str]:
    if (arguments := signature(thing)) is not None:
        lines = textwrap.fill(f"{name}{arguments}", _WIDTH, subsequent_indent=" " * 4, break_on_hyphens=False)
        yield f"```text\n{lines}\n```"


def _prose(docstring: str) -> Iterator[str]:
    """A docstring in Google's style, as blocks of Markdown."""
    for paragraph in docstring.split("\n\n"):
        heading, _, rest = paragraph.partition("\n")
        body = textwrap.dedent(rest)
        if heading in ("Args:", "Attributes:"):
            items = (" ".join(item.split()).split(": ", 1) for item in re.split(r"\n(?=\S)", body))
            rows = [f"| `{name}` | {meaning} |" for name, meaning in items]
            yield "\n".join([f"| {'Argument' if heading == 'Args:' else 'Attribute'} | Meaning |", "|---|---|", *rows])
        elif heading == "Example:":
            example = re.sub(r" +# doctest: .*", "", body)
            yield f"```pycon\n{example}\n```"
        elif heading == "Returns:":
            yield f"**Returns.** {body}"
        else:
            yield paragraph


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
