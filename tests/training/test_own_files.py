"""Training and saving remove or replace only what they made."""

import itertools

import pytest
import torch
import toy

import emb2emb_fast as ef
from emb2emb_fast.training import loop
from emb2emb_fast.training.steps import Step

MODEL = {"config.json", "model.safetensors", "tokenizer.json", "README.md"}


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text('{"mine": true}')


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def train(folder, **options):
    return ef.train(toy.corpus(60), folder, progress=False, **options)


@pytest.fixture
def killed(tiny, tmp_path, monkeypatch):
    """The folder of a run that was stopped in its second stage."""
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", torch.inf)
    descend, steps = Step._descend, itertools.count()

    def dying(*arguments):
        if next(steps) == 18:
            raise KeyboardInterrupt
        return descend(*arguments)

    monkeypatch.setattr(Step, "_descend", dying)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    return tmp_path


def test_a_users_hidden_folders_are_left_alone(tiny, tmp_path):
    checkpoints = [f".checkpoints/{name}" for name in ("epoch9.pt", "best.safetensors", "tokenizer.json", "identity")]
    plant(tmp_path, [*checkpoints, ".staging/notes.txt", ".incoming/mail.txt", ".incoming-0123abcd/config.json"])
    before = files(tmp_path)
    train(tmp_path).save(tmp_path, overwrite=True)
    after = files(tmp_path)
    assert after.keys() == before.keys() | MODEL
    assert before.items() <= after.items()
    assert ef.Rewriter.load(tmp_path).styles == ["formal", "casual"]


@pytest.mark.parametrize("name", sorted(MODEL - {"README.md"}))
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_users_file_of_a_models_name_is_never_replaced(bundled, tmp_path, name, overwrite):
    plant(tmp_path, [name])
    for call in lambda: train(tmp_path, overwrite=overwrite), lambda: bundled.save(tmp_path, overwrite):
        with pytest.raises(ef.InputError, match=f"{name} is in the way") as caught:
            call()
        assert "overwrite" not in str(caught.value).replace(str(tmp_path), "")
    assert files(tmp_path) == {name: b'{"mine": true}'}


@pytest.mark.parametrize("name", ["autoencoder.safetensors", "tokenizer.json"])
def test_a_damaged_checkpoint_gets_a_message_and_a_way_on(killed, name):
    path = killed / ".checkpoints" / name
    path.write_bytes(path.read_bytes()[:100])
    plant(killed, [".checkpoints/best.safetensors"])
    with pytest.raises(ef.InputError, match=f"{name} is damaged.* --overwrite"):
        train(killed)
    train(killed, overwrite=True)
    assert files(killed).keys() == MODEL | {".checkpoints/best.safetensors"}


@pytest.mark.parametrize("system", ["emb2emb", "s2s-pretrain"])
def test_a_run_on_pairs_leaves_only_its_model(tiny, tmp_path, system):
    ef.train(out=tmp_path, pairs=list(toy.corpus(20).values()), system=system, progress=False)
    assert {path.name for path in tmp_path.iterdir()} == MODEL
