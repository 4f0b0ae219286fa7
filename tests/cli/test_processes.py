"""The command as a process among others: pipes, signals and descriptors."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's signals and /dev/stdout")

REWRITE = [sys.executable, "-m", "emb2emb_fast", "rewrite", "--to", "positive"]
PATIENCE = 300  # seconds; only a failure waits for it


def test_a_pipe_is_answered_before_it_ends(bundled):
    texts = ["The soup was cold.", "Rude staff."]
    first, second = bundled.rewrite(texts, "positive")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*REWRITE, "--format", "jsonl"], **pipes) as process, ThreadPoolExecutor() as pool:

        def ask(sent):
            process.stdin.write(sent)
            process.stdin.flush()
            return pool.submit(process.stdout.readline).result(PATIENCE)

        try:
            assert ask(f'{{"review": "{texts[0]}"}}\n{{"rev') == f'{{"review": "{first}"}}\n'
            assert ask(f'iew": "{texts[1]}"}}\n') == f'{{"review": "{second}"}}\n'
        finally:
            process.stdin.close()
    assert process.returncode == 0


def test_dev_stdout_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_text("old\n")
    with log.open("a") as file:
        subprocess.run([*REWRITE, "--output", "/dev/stdout", "Great food!"], stdout=file, check=True)
    assert log.read_text() == "old\nGreat food!\n"


def test_sigterm_leaves_the_old_output_and_nothing_else(tmp_path):
    (output := tmp_path / "out.txt").write_text("old")
    with subprocess.Popen([*REWRITE, "--output", output], stdin=subprocess.PIPE) as process:
        process.stdin.write(b"Great food!\n" * 20_000)  # more than a pipe holds, so it has begun when this returns
        process.stdin.flush()
        assert len(list(tmp_path.iterdir())) == 2
        process.terminate()
        assert process.wait(PATIENCE) == 128 + signal.SIGTERM
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.txt": "old"}


def test_fgim_needs_no_sentence_splitter():
    program = """
import sys
sys.modules["sentencex"] = None
import emb2emb_fast as ef
rewriter = ef.Rewriter.load()
z = rewriter.autoencoder.encode(["bad food"])
print(ef.FGIM(rewriter.classifier).search(z, 1.0).success.item())
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "True\n"
