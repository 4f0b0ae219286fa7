"""Try a model in your browser, on a page that only this machine can reach."""

import os
import socket
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

import emb2emb_fast as ef
from emb2emb_fast.cli import flags

_HOST = "127.0.0.1"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="?", metavar="TEXT", help="what the page starts with")
    flags.add_model_flags(parser)
    parser.add_argument("--port", type=int, default=7860, help="0 takes any free one (default: 7860)")


def run(options: Namespace) -> None:
    if find_spec("gradio") is None:
        raise ef.InputError("the demo needs the gradio package: install the 'demo' extra")
    with _listen(options.port) as listener:
        rewriter = ef.Rewriter.load(options.model, options.device, revision=options.revision)
        if not rewriter.methods:
            raise ef.InputError("this model is only an autoencoder, so it has no rewrites to show")

        from emb2emb_fast.cli.demo.page import new_page
        from emb2emb_fast.cli.demo.server import new_server

        server = new_server(new_page(rewriter, options.text))
        print(f"Open http://{_HOST}:{listener.getsockname()[1]}/ in a browser. Ctrl-C stops the demo.", flush=True)
        server.run([listener])


def _listen(port: int) -> socket.socket:
    if not 0 <= port < 1 << 16:
        raise ef.InputError(f"--port must lie in 0..65535, got {port}")
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise ef.InputError(f"cannot serve on port {port}: {cause}; choose another with --port") from error
