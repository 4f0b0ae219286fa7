import json
import shutil
from pathlib import Path

import pytest
import torch
import toy

import emb2emb_fast as ef
from emb2emb_fast.rewriting.folder import BUNDLED

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMATS / "1", tmp_path / "model")


@pytest.mark.parametrize("stored", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_a_folder_of_each_format_version_gives_the_same_text(backend, stored):
    rewriter = ef.Rewriter.load(stored)
    for method in ("auto", "offset"):
        assert toy.share_rewritten(rewriter, "formal", "casual", count=5, method=method) == 1


def test_saving_loses_nothing_and_overwrites_only_when_told(folder):
    rewriter = ef.Rewriter.load(folder)
    rewriter.discriminator[0].weight.mul_(1.0001)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(ef.InputError, match="already holds a model"):
        rewriter.save(folder)
    rewriter.save(folder, overwrite=True)
    torch.testing.assert_close(
        ef.Rewriter.load(folder)._model.state_dict(), rewriter._model.state_dict(), rtol=0, atol=0
    )
    assert sorted(path.name for path in folder.iterdir()) == [
        "config.json",
        "model.safetensors",
        "notes.txt",
        "tokenizer.json",
    ]


@pytest.mark.parametrize("survived", range(6))
def test_a_save_that_dies_at_any_move_leaves_one_whole_model(folder, bundled, monkeypatch, survived):
    replace, moves = Path.replace, iter(range(survived))

    def dying(self, target):
        if next(moves, None) is None:
            raise KeyboardInterrupt
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", dying)
    with pytest.raises(KeyboardInterrupt):
        bundled.save(folder, overwrite=True)
    assert ef.Rewriter.load(folder).styles == (["formal", "casual"] if survived < 3 else bundled.styles)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: shutil.copy(BUNDLED / path.name, path),
    ],
)
def test_a_damaged_file_is_named(folder, name, damage):
    damage(folder / name)
    with pytest.raises(ef.InputError, match=name):
        ef.Rewriter.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "format_version is 99"),
        ({"language_model": [8, 10**9]}, "does not fit"),
        ({"critic": [10**12, 4]}, "does not fit"),
        ({"aspects": [{"name": "", "values": ["a", "b", "c"]}]}, "does not fit"),
        ({"aspects": [{"name": None, "values": ["a", "b"]}]}, "name must be a string"),
        ({"aspects": [{"name": 3, "values": ["a", "b"]}]}, "name must be a string"),
        ({"kind": "poems"}, "no model of the kind"),
        ({"multipliers": {}}, "lacks 'auto'"),
        ({"passage_words": 0}, "passage_words"),
        (
            {
                "autoencoder": {
                    "kind": "lstm",
                    "embedding_size": 8,
                    "hidden_size": 10**6,
                    "feed_latent": True,
                    "max_tokens": 9,
                }
            },
            "hidden_size",
        ),
    ],
)
def test_a_wrong_config_is_refused(folder, change, message):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ef.InputError, match=message):
        ef.Rewriter.load(folder)


def test_a_hub_name_fetches_only_the_three_files(folder, monkeypatch, tmp_path):
    def download(name, allow_patterns):
        if name != "owner/toy":
            raise OSError("404")
        assert sorted(allow_patterns) == sorted(path.name for path in folder.iterdir())
        return str(folder)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert ef.Rewriter.load("owner/toy").styles == ["formal", "casual"]
    with pytest.raises(ef.InputError, match="Hub gave none: 404"):
        ef.Rewriter.load("owner/other")


def test_the_bundled_model_is_small():
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) <= 25e6
