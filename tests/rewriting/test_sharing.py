"""The model card, and the way to the Hub and back."""

import json
import re
import shutil
from pathlib import Path

import pytest
import toy
from huggingface_hub import ModelCard
from mock_hub import Repository

import emb2emb_fast as ef
from emb2emb_fast.cli.main import main

FORMATS = Path(__file__).parent / "formats"
FILES = {"config.json", "model.safetensors", "tokenizer.json", "README.md"}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMATS / "2", tmp_path / "model")


def card(folder):
    return (folder / "README.md").read_text("utf-8")


def test_training_writes_a_card_with_its_verdict_and_none_of_the_text(toy_folder):
    corpus = toy.corpus(450, tuple(toy.PHRASES))
    record = ef.Rewriter.load(toy_folder).training_record
    text = card(toy_folder)
    assert record["verdict"] in text
    assert f"| sentences | {record['sentences']} |" in text
    assert f"styles: {', '.join(corpus)}." in text
    assert not any(sentence.lower() in text.lower() for texts in corpus.values() for sentence in texts)
    assert ModelCard(text).data.language == "en"


@pytest.mark.parametrize("name", ["2", "1-pairs"])
def test_a_cards_example_runs(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    ef.Rewriter.load(FORMATS / name).save("FOLDER")
    exec(re.search(r"```python\n(.*?)```", card(tmp_path / "FOLDER"), re.DOTALL)[1], {})
    assert capsys.readouterr().out.startswith("['")


def test_a_styles_name_stays_text_in_the_card(folder):
    config = json.loads((folder / "config.json").read_text())
    config["aspects"][0]["values"] = ["<b>loud</b> | [a](b) my_style", "*it's*\n```\n# fine"]
    config["text"]["language"] = "no"
    (folder / "config.json").write_text(json.dumps(config))
    ef.Rewriter.load(folder).save(folder, overwrite=True)
    assert r"\<b\>loud\</b\> \| \[a\](b) my_style, \*it's\* \`\`\` # fine." in card(folder)
    assert len(re.findall("^```", card(folder), re.MULTILINE)) == 2
    assert ModelCard(card(folder)).data.language == "no"


def test_only_an_unedited_card_is_replaced(folder):
    styles, pairs = ef.Rewriter.load(folder), ef.Rewriter.load(FORMATS / "1-pairs")
    styles.save(folder, overwrite=True)
    (folder / "README.md").write_text(card(folder), newline="\r\n")  # as git checks it out on Windows
    pairs.save(folder, overwrite=True)
    assert "from pairs" in card(folder)

    for edited in card(folder).replace("Whoever", "Nobody"), card(folder) + "From our own reviews.\n":
        (folder / "README.md").write_text(edited)
        with pytest.warns(UserWarning, match="README.md has been edited"):
            styles.save(folder, overwrite=True)
        assert card(folder) == edited

    (folder / "README.md").write_text("Mine.")
    pairs.save(folder, overwrite=True)
    assert card(folder) == "Mine."


def test_each_upload_comes_back_by_its_revision(hub, folder, capsys):
    (folder / "secrets.txt").write_text("mine")
    first = ef.upload(folder, "owner/toy")
    repository = hub.repositories["owner/toy"]
    assert repository.private
    assert repository.files.keys() == FILES
    assert b"formal, casual" in repository.files["README.md"]

    ef.Rewriter.load(FORMATS / "1-pairs").save(folder, overwrite=True)
    (folder / "README.md").write_text("Mine.")
    assert main(["upload", str(folder), "owner/toy", "--overwrite"]) == 0
    second = capsys.readouterr().out.strip()
    assert list(repository.commits)[1:] == [first, second]
    assert repository.files == {name: (folder / name).read_bytes() for name in FILES}

    assert ef.Rewriter.load("owner/toy").styles == []
    old = ef.Rewriter.load("owner/toy", revision=first)
    assert old.styles == ["formal", "casual"]
    for command in ["info"], ["rewrite", "--to", "casual", "A lamp."], ["explain", "--to", "casual", "A lamp."]:
        assert main([*command, "--model", "owner/toy", "--revision", first]) == 0
    assert "formal, casual" in capsys.readouterr().out
    with pytest.raises(ef.InputError, match="at the revision 'v9': Invalid rev id"):
        ef.Rewriter.load("owner/toy", revision="v9")


def test_a_repository_is_public_or_replaced_only_when_asked(hub, folder):
    ef.upload(folder, "owner/toy", public=True)
    hub.repositories["owner/hidden"] = Repository(private=True)
    for name, options, message in (
        ("owner/toy", {"overwrite": True}, "it is public"),
        ("owner/toy", {"public": True}, r"already holds config\.json"),
        ("owner/hidden", {"public": True}, "it is private"),
    ):
        with pytest.raises(ef.InputError, match=message):
            ef.upload(folder, name, **options)
    assert [len(repository.commits) for repository in hub.repositories.values()] == [2, 1]


def test_a_mistake_is_named_before_anything_is_made(hub, folder, monkeypatch):
    with pytest.raises(ef.InputError, match="owner/name, got 'toy'"):
        ef.upload(folder, "toy")
    monkeypatch.setenv("HF_TOKEN", "may-read")
    with pytest.raises(ef.InputError, match="cannot upload to owner/toy: This token may not write"):
        ef.upload(folder, "owner/toy")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(ef.InputError, match="hf auth login"):
        ef.upload(folder, "owner/toy")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ef.InputError, match=r"model\.safetensors is damaged"):
        ef.upload(folder, "owner/toy")
    assert not hub.repositories


@pytest.mark.parametrize("name", [None, "bundled", FORMATS / "2"])
def test_a_folder_has_no_revision(name):
    with pytest.raises(ef.InputError, match="only a model on the Hub has a revision"):
        ef.Rewriter.load(name, revision="main")
