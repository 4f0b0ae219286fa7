import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_mapping_learns_from_fgim(capsys):
    runpy.run_path(EXAMPLES / "training_loop.py")
    before, after = map(int, re.findall(r"(\d+)%", capsys.readouterr().out))
    assert before < 20 < 80 < after


def test_moved_sentence_embeddings_keep_their_topic(capsys):
    pytest.importorskip("sentence_transformers", reason="needs sentence-transformers")
    runpy.run_path(EXAMPLES / "sentence_embeddings.py")
    flips = re.findall(r"The (\w+) was \w+\. -> The \1 was (?:wonderful|excellent|delightful)", capsys.readouterr().out)
    assert flips == ["hotel", "concert", "museum"]
