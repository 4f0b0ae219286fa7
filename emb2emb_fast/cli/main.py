"""Runs a command, and turns a user's mistake into one sentence and an exit status."""

import io
import os
import sys
import time
import warnings
from collections.abc import Sequence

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
        with warnings.catch_warnings():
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
