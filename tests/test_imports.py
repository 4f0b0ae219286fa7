"""Imports point only downward, as docs/internals.md lays them out."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import emb2emb_fast as ef

ROOT = Path(ef.__file__).parent
# From the bottom up. The names on one line may not import each other.
LAYERS = [
    {"errors", "_C", "_cuda", "__version__"},
    {"text", "devices", "randomness", "ranks", "huggingface"},
    {"ops"},
    {"latent"},
    {"autoencoders"},
    {"models"},
    {"rewriting"},
    {"evaluation"},
    {"training"},
    {"selfcheck", "experiments"},
    {"cli", "compat"},
    {"__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
MODEL_SIDE = {"ops", "latent", "autoencoders", "models", "rewriting", "training"}
PUBLIC = {
    alias.name: node.module.split(".")[0]
    for node in ast.parse((ROOT / "__init__.pyi").read_text()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}


def imported(source):
    """Each package that the source takes a name from, and whether it takes it through the public API."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            paths = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            paths = [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "ef":
            paths = [f"emb2emb_fast.{node.attr}"]
        else:
            continue
        for name in (path.split(".")[1] for path in paths if path.startswith("emb2emb_fast.")):
            yield PUBLIC.get(name, name), name in PUBLIC


def faults(package, source):
    for other, is_public in imported(source):
        is_command = package == "cli" and other == "compat"
        if other != package and HEIGHT[other] >= HEIGHT[package] and not is_command:
            yield f"imports {other}, which is not below it"
        if package == "experiments" and other in MODEL_SIDE and not is_public:
            yield f"takes a private name from {other}"
        if package == "evaluation" and other in MODEL_SIDE - {"ops"}:
            yield f"knows of {other}"
    if package == "experiments":
        for node in ast.walk(ast.parse(source)):
            is_private = isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
            if is_private and getattr(node.value, "id", "") != "self":
                yield f"reaches into {node.attr}"


def test_the_package_keeps_its_layers():
    files = [path for path in ROOT.rglob("*.py") if path != ROOT / "__init__.py"]
    found = [
        f"{path.relative_to(ROOT)} {fault}"
        for path in files
        for fault in faults(path.relative_to(ROOT).parts[0].removesuffix(".py"), path.read_text())
    ]
    assert len(files) > 100
    assert found == []


@pytest.mark.parametrize(
    ("package", "source"),
    [
        ("models", "from emb2emb_fast.rewriting.parts import stored"),
        ("text", "def late():\n    import emb2emb_fast.ops.checks"),
        ("latent", "from emb2emb_fast import Rewriter"),
        ("evaluation", "from emb2emb_fast.models.base import Model"),
        ("experiments", "from emb2emb_fast.training.loop import Run"),
        ("experiments", "rewriter._model"),
    ],
)
def test_the_check_finds_each_kind_of_fault(package, source):
    assert list(faults(package, source))


def test_every_public_name_loads_and_none_before_it_is_used():
    assert all(getattr(ef, name).__name__ == name for name in ef.__all__)
    assert sorted(ef.__all__) == sorted(PUBLIC)
    program = "import sys, emb2emb_fast; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
