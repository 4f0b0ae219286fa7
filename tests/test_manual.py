"""The manual's snippets run, and its links lead somewhere."""

import ast
import inspect
import re
import shlex
from pathlib import Path

import bases
import pytest

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main
from emb2emb_fast.cli.parser import build_parser
from emb2emb_fast.training import loop

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("emb2emb_fast/pretrained/*/README.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    return [(language, code) for language, code in BLOCK.findall(page.read_text("utf-8")) if language in languages]


def commands(script):
    """The arguments of each line that runs emb2emb."""
    lines = re.findall(r"^(?:\$ )?emb2emb (.*)", script.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_python(code, names, capsys):
    """The comments after `print` are what it prints, in order."""
    exec(code, names)
    output = capsys.readouterr().out
    printed = iter(output.splitlines())
    for promised in re.findall(r"print\(.*\)  # (.*)", code):
        assert promised in printed, output


@pytest.mark.parametrize("name", ["README", "docs/compat", "docs/fgim", "docs/how-it-works", "docs/rewriting"])
def test_a_pages_python_runs_and_prints_what_it_says(name, capsys):
    snippets, names = blocks(ROOT / f"{name}.md", "python"), {}
    assert snippets
    for _, code in snippets:
        run_python(code, names, capsys)


def test_the_readmes_commands_print_what_it_shows(capsys):
    sessions = [part for _, code in blocks(ROOT / "README.md", "console") for part in re.split(r"(?m)^(?=\$ )", code)]
    shown = [(arguments, session.partition("\n")[2]) for session in sessions for arguments in commands(session)]
    offline = [(arguments, output) for arguments, output in shown if "--model" not in arguments]
    assert offline
    for arguments, output in offline:
        assert main(arguments) == 0
        assert capsys.readouterr().out == output


@pytest.mark.filterwarnings("ignore:training's verdict", "ignore:.*too low for good edits")
def test_the_tutorial_runs_from_end_to_end(hub, tmp_path, monkeypatch, capsys):
    """On a few of its pairs, for a step or two, and with a tiny random base."""
    monkeypatch.chdir(tmp_path)
    table = Path("data/sentiment/restaurants.tsv")
    table.parent.mkdir(parents=True)
    table.write_bytes(b"".join((ROOT / table).read_bytes().splitlines(keepends=True)[:41]))
    bases.save_base("base")
    monkeypatch.setattr("emb2emb_fast.autoencoders.denoiser.source.DEFAULT_BASE", (str(tmp_path / "base"), None))
    monkeypatch.setattr(loop, "_progress", lambda position, steps: position.step / 2)

    names = {}
    for language, code in blocks(ROOT / "docs" / "tutorial.md", "python", "sh"):
        if language == "python":
            run_python(code, names, capsys)
        for arguments in commands(code):
            assert main(arguments) == 0, capsys.readouterr().err
    assert names["rewriter"].training_record == ef.Rewriter.load("friendly").training_record
    assert "base_model" not in Path("friendly/README.md").read_text("utf-8")  # the Hub takes no path as one
    assert ef.Rewriter.load("unpaired").styles == ["negative", "positive"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_commands_calls_and_links_exist(page):
    """This also covers the snippets that need a GPU, a download or hours."""
    parser = build_parser()
    for _, code in blocks(page, "sh", "console"):
        for arguments in commands(code):
            parser.parse_args(arguments)

    for _, code in blocks(page, "python"):
        for node in ast.walk(ast.parse(code)) if "ef." in code else ():
            if isinstance(node, ast.Call) and re.fullmatch(r"ef(\.\w+)+", name := ast.unparse(node.func)):
                keywords = {keyword.arg: None for keyword in node.keywords if keyword.arg}
                inspect.signature(eval(name)).bind_partial(*node.args, **keywords)

    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_environment_variable_is_listed():
    sources = [ROOT / "setup.py", ROOT / "conftest.py", *Path(ef.__file__).parent.rglob("*.py")]
    code = "".join(path.read_text("utf-8") for path in sources)
    read = {
        *re.findall(r'environ(?:\.\w+\(|\[)["\'](\w+)', code),
        *re.findall(r'"(\w+)" (?:not )?in os\.environ', code),
    }
    listed = set(re.findall(r"`([A-Z][A-Z_0-9]+)`", (ROOT / "docs" / "install.md").read_text("utf-8")))
    assert {name for name in listed if name.startswith("EMB2EMB")} <= read <= listed
