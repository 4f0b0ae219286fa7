"""Serving the page to this machine alone.

It is mounted in a server of our own, since Gradio's `launch` lets the environment open a public tunnel.
"""

from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI
from starlette.middleware.trustedhost import TrustedHostMiddleware

# The browser then loads nothing from another host, whatever Gradio's scripts ask for. They need inline code and eval.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; frame-ancestors 'none'"


def new_server(page: gr.Blocks) -> uvicorn.Server:
    app = FastAPI(openapi_url=None)
    # Another site's page could otherwise reach this one, by pointing its own name at 127.0.0.1.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    system_fonts = [gr.themes.Font("system-ui"), gr.themes.Font("sans-serif")]
    theme = gr.themes.Base(font=system_fonts, font_mono=[gr.themes.Font("monospace")])
    gr.mount_gradio_app(
        app,
        page,
        path="/",
        theme=theme.set(body_text_color_subdued="*neutral_500"),
        css=Path(__file__).with_name("page.css").read_text(encoding="utf-8"),
        footer_links=[],
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        mcp_server=False,
        max_file_size=1,  # bytes: the page takes no files
    )
    headers = [("Content-Security-Policy", _POLICY)]
    # An open page holds a connection, which Ctrl-C must not wait for.
    return uvicorn.Server(uvicorn.Config(app, headers=headers, log_level="warning", timeout_graceful_shutdown=1))
