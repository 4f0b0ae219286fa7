import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_mapping_learns_from_fgim(capsys):
    runpy.run_path(str(EXAMPLES / "training_loop.py"))
    before, after = map(int, re.findall(r"(\d+)%", capsys.readouterr().out))
    assert before < 20 < 80 < after


def test_moved_sentence_embeddings_keep_their_topic(capsys):
    pytest.importorskip("sentence_transformers", reason="needs sentence-transformers")
    runpy.run_path(str(EXAMPLES / "sentence_embeddings.py"))
    flips = re.findall(r"The (\w+) was \w+\. -> The \1 was (?:wonderful|excellent|delightful)", capsys.readouterr().out)
    assert flips == ["hotel", "concert", "museum"]


def test_a_hugging_face_classifier_is_flipped_on_the_cpu_back_end(capsys):
    pytest.importorskip("transformers", reason="needs the 'hf' extra")
    runpy.run_path(str(EXAMPLES / "counterfactuals.py"))
    printed = capsys.readouterr().out
    flips = re.findall(r"(\w+) -> (\w+) by a move of", printed)
    assert "cpu back end" in printed
    assert [set(flip) for flip in flips] == [{"NEGATIVE", "POSITIVE"}] * 3
