"""Runs a command, and turns a user's mistake into one sentence and an exit status."""

import io
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType

from emb2emb_fast.cli.parser import build_parser
from emb2emb_fast.errors import BackendError, InputError


def main(arguments: Sequence[str] | None = None) -> int:
    # OpenMP's long spin-wait costs milliseconds a region when another job holds a core. It reads this
    # once, as torch is imported.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that lacks a letter must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = build_parser().parse_args(arguments)
        options.started = time.monotonic()
        with warnings.catch_warnings(), _cleaning_up_on_signals():
            warnings.showwarning = lambda message, *_, **__: print(f"emb2emb: warning: {message}", file=sys.stderr)
            options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (InputError, BackendError, OSError) as error:
        print(f"emb2emb: {error}", file=sys.stderr)
        return 1 if isinstance(error, OSError) else 2
    return 0


@contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the stack, as Ctrl-C does, so that no partial file is left."""

    def stop(number: int, _: FrameType | None) -> None:
        raise SystemExit(128 + number)

    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    allowed = threading.current_thread() is threading.main_thread()
    # One that is ignored, as under nohup, or that the caller handles, stays so.
    taken = [number for number in numbers if allowed and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
