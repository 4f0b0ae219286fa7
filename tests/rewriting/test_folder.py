import hashlib
import json
import shutil
from pathlib import Path

import msgspec
import pytest
import safetensors.torch
import torch
from bases import needs_its_base

import emb2emb_fast as ef
from emb2emb_fast.models.folder import BUNDLED, read_folder, write_folder
from emb2emb_fast.models.migrations import FORMAT_VERSION

FORMATS = Path(__file__).parent / "formats"
PINNED = json.loads(
    (FORMATS / "pinned.json").read_text()
)  # each folder's outputs, as the release that made it gave them


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMATS / "1", tmp_path / "model")


def outputs(folder, pinned):
    needs_its_base(folder.name)
    rewriter = ef.Rewriter.load(folder)
    return {method: rewriter.rewrite(pinned["sources"], pinned["to"], method) for method in rewriter.methods}


def changed(folder, path, value):
    """Set one value of the config, as "a.b.c" names it."""
    config = inner = json.loads((folder / "config.json").read_text())
    *parents, last = path.split(".")
    for name in parents:
        inner = inner[name]
    inner[last] = value
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_every_format_has_a_folder_that_was_never_regenerated():
    """The config holds the checksums of the other two files."""
    found = {path.name: (path / "config.json").read_bytes() for path in FORMATS.iterdir() if path.is_dir()}
    assert {name: hashlib.sha256(config).hexdigest() for name, config in found.items()} == {
        name: pinned["sha256"] for name, pinned in PINNED.items()
    }
    assert {ef.info(FORMATS / name)["format_version"] for name in found} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("name", PINNED)
def test_a_folder_of_each_format_gives_the_same_text(backend, name):
    assert outputs(FORMATS / name, PINNED[name]) == PINNED[name]["outputs"]


@pytest.mark.parametrize("name", PINNED)
def test_an_old_folder_opens_whole_and_saves_in_the_present_format(name, tmp_path):
    needs_its_base(name)
    ef.Rewriter.load(FORMATS / name).save(tmp_path)
    assert outputs(tmp_path, PINNED[name]) == PINNED[name]["outputs"]
    old, new = read_folder(FORMATS / name), read_folder(tmp_path)
    assert (new.config["format_version"], new.config["training"]) == (FORMAT_VERSION, old.config["training"])
    renamed = {
        key.replace("critic.", "text_classifier."): own for key, own in safetensors.torch.load(old.weights).items()
    }
    torch.testing.assert_close(safetensors.torch.load(new.weights), renamed, rtol=0, atol=0)


def test_format_1_without_a_language_model_climbs_by_its_best_move(folder):
    old = read_folder(folder)
    tensors = safetensors.torch.load(old.weights)
    weights = {name: own for name, own in tensors.items() if not name.startswith(("language_model", "fill_offsets"))}
    config = old.config | {"language_model": None, "best_move": "mean-offset"}
    write_folder(folder, old._replace(config=config, weights=safetensors.torch.save(weights)))
    auto = ef.Rewriter.load(folder)._model.config.methods["auto"]
    assert (auto.editor, auto.settings["move"], auto.settings["multiplier"]) == ("climb", "mean-offset", 0.595)
    assert outputs(folder, PINNED["1"])["auto"] == PINNED["1"]["outputs"]["auto"]


@pytest.mark.parametrize("name", PINNED)
def test_every_setting_is_stored_so_that_no_new_default_can_change_a_folder(name):
    needs_its_base(name)
    rewriter = ef.Rewriter.load(FORMATS / name)
    config = rewriter._model.config
    auto = rewriter._editor("auto")[0]
    assert config.methods["auto"].settings == json.loads(msgspec.json.encode(auto._settings))
    assert config.checker.settings == msgspec.to_builtins(rewriter.checker._settings)


def test_format_1_gets_the_rules_and_settings_that_format_2_began_with():
    old, new = (ef.Rewriter.load(FORMATS / name)._model.config for name in ("1", "2"))
    assert (old.text, old.methods["auto"], old.checker) == (new.text, new.methods["auto"], new.checker)


def test_the_stored_settings_and_rules_are_the_ones_that_run(tmp_path):
    folder, source = shutil.copytree(FORMATS / "2", tmp_path / "model"), "With all due Respect, the judge hid a lamp."

    def rewritten():
        return ef.Rewriter.load(folder).search([source], "casual")[0]

    assert "Respect" in rewritten().text
    changed(folder, "text.capitals_mark_names", False)
    assert (rewritten().text, rewritten().success) == ("No kidding, the judge hid a lamp.", True)
    changed(folder, "checker.settings.least_confidence", 1)
    assert not rewritten().success
    changed(folder, "methods.auto.settings.least_fill_score", 0)
    assert rewritten().text == source


def test_a_pretrained_base_is_kept(tmp_path):
    base = {"name": "owner/denoiser", "revision": "0123456789" * 4}
    folder = changed(shutil.copytree(FORMATS / "2", tmp_path / "model"), "base", base)
    ef.Rewriter.load(folder).save(tmp_path / "again")
    assert read_folder(tmp_path / "again").config["base"] == base
    assert 'base_model: "owner/denoiser"' in (tmp_path / "again" / "README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format_version", True, "format_version is True"),
        ("methods.auto.editor", "oracle", "no editor 'oracle'"),
        ("methods.auto.editor", "guided", "needs a model trained on pairs"),
        ("methods.auto.settings.rounds", 10**9, "<= 32.*rounds"),
        ("methods.auto.settings.round", 2, "unknown field `round`"),
        ("methods.fgim.settings.multiplier", float("nan"), "multiplier"),
        ("checker.kind", "oracle", "no checker 'oracle'"),
        ("checker", None, "methods but no checker"),
        ("text.word_splitter", 2, "word_splitter"),
        ("base", {"name": "a/b", "revision": "main"}, "revision"),
        ("components.text_classifier.filters", 10**12, "does not fit"),
        ("components.language_model", None, "does not fit"),
        ("components", [], "lacks 'autoencoder'"),
    ],
)
def test_a_wrong_config_of_format_2_is_refused(tmp_path, path, value, message):
    folder = changed(shutil.copytree(FORMATS / "2", tmp_path / "model"), path, value)
    with pytest.raises(ef.InputError, match=f"config.json.*{message}"):
        ef.Rewriter.load(folder)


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
        "README.md",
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
        ({"aspects": [{"name": None, "values": ["a", "b"]}]}, "Expected `str`.*name"),
        ({"aspects": [{"name": 3, "values": ["a", "b"]}]}, "Expected `str`.*name"),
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
    def download(name, allow_patterns, revision):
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
    assert sum(path.stat().st_size for path in BUNDLED.iterdir()) <= 12e6
