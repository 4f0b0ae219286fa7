"""docs/api.md says what the docstrings say, and they tell the truth."""

import doctest
import inspect
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import emb2emb_fast as ef

api = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent.parent / "docs" / "make_api.py")))
NAMES = [name for names in api.SECTIONS.values() for name in names]
ENTRIES = dict(api.entries(NAMES))


def test_every_public_name_has_a_place():
    assert sorted(NAMES) == sorted(ef.__all__), "list it in docs/make_api.py"


def test_the_page_is_current():
    is_current = api.PAGE.read_text("utf-8") == api.page()
    assert is_current, "run python docs/make_api.py"


def test_docstrings_list_only_real_arguments_and_leave_none_out():
    checked = 0
    for name, thing in ENTRIES.items():
        docstring = inspect.getdoc(thing)
        if (listed := re.search(r"^Args:\n(.*?)(\n\n|\Z)", docstring, re.DOTALL | re.MULTILINE)) is not None:
            arguments = set(api.signature(thing).parameters)
            keys = set(re.findall(r"^    (\w+):", listed[1], re.MULTILINE))
            assert keys - arguments == set(), name
            assert arguments - keys - set(re.findall(r"`(\w+)`", docstring)) == set(), name
            checked += 1
    assert checked > 10


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("name", [name for name, thing in ENTRIES.items() if ">>>" in thing.__doc__])
def test_a_docstrings_example_prints_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(ENTRIES[name].__doc__, {"ef": ef, "torch": torch}, name, None, None)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed
