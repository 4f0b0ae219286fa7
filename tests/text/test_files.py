import os
import threading

import pytest

import emb2emb_fast as ef
from emb2emb_fast.text.files import atomic_write

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's special files")


def put(path, content=b"new"):
    with atomic_write(path) as file:
        file.write(content)


def test_a_failed_write_leaves_the_old_file_and_a_good_one_keeps_links_and_mode(tmp_path):
    path, link = tmp_path / "a.txt", tmp_path / "link"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    with pytest.raises(KeyboardInterrupt), atomic_write(link) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (path.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)
    put(link)
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


def test_a_hard_link_stays_one(tmp_path):
    (tmp_path / "a").write_text("old and longer")
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    put(tmp_path / "b")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "b": "new"}


@posix
def test_a_descriptor_is_appended_to_even_through_a_link(tmp_path):
    (log := tmp_path / "log").write_text("old ")
    with log.open("ab") as file:
        (tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        put(tmp_path / "link")
    assert log.read_text() == "old new"


@posix
def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=put, args=[pipe])
    writer.start()
    assert (pipe.read_text(), pipe.is_fifo()) == ("new", True)
    writer.join()


def test_a_loop_of_links_is_named(tmp_path):
    (tmp_path / "a").symlink_to(tmp_path / "a")
    with pytest.raises(ef.InputError, match="loop"):
        put(tmp_path / "a")
