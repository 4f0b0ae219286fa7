"""The page's controls.

Gradio reads labels and hints as Markdown, so a model's own names appear only as choices, which are text.
"""

from functools import partial

import gradio as gr

import emb2emb_fast as ef
from emb2emb_fast.cli.demo.results import answer

_REVIEW = "The food was cold and the waiter was rude."
_MAX_STRENGTH = 3


def new_page(rewriter: ef.Rewriter, first_text: str | None = None) -> gr.Blocks:
    if first_text is None:
        first_text = _REVIEW if "positive" in rewriter.styles else ""
    with gr.Blocks(title="emb2emb_fast", analytics_enabled=False, fill_width=True) as page:
        gr.Markdown("## emb2emb_fast\nYour text stays on this machine.")
        with gr.Row():
            with gr.Column(scale=2):
                text = gr.Textbox(first_text, label="Text", lines=3, autofocus=True)
                target = _target(rewriter.styles)
                strength = gr.Slider(
                    0, _MAX_STRENGTH, 1, step=0.25, label="Strength", info="More style, for less of the source"
                )
                with gr.Accordion("More", open=False):
                    method = gr.Dropdown(rewriter.methods, label="Method")
                    keep = gr.Textbox("", label="Keep", info="Words and phrases that must stay, between commas")
                    ban = gr.Textbox("", label="Ban", info="Words and phrases that no edit may write")
                button = gr.Button("Rewrite", variant="primary")
            with gr.Column(scale=3):
                results = gr.HTML(elem_id="results")
        gr.on(
            [
                *(page.load, button.click),
                *(box.submit for box in (text, keep, ban)),
                *(control.change for control in (target, strength, method)),
            ],
            partial(answer, rewriter),
            [text, target, strength, method, keep, ban],
            results,
            api_name="rewrite",
            show_progress="minimal",
            trigger_mode="always_last",  # while the dial turns, only its latest position waits for an answer
        )
    return page


def _target(styles: list[str]) -> gr.Dropdown:
    """A typed value serves for a grade, such as 0.7 or rating=4."""
    if not styles:
        return gr.Dropdown(visible=False)
    if all("=" in style for style in styles):
        hint = "One value for each aspect that is to change"
        return gr.Dropdown(
            styles, value=styles[:1], multiselect=True, allow_custom_value=True, label="Target", info=hint
        )
    grades = "A style, or a number between the two" if len(styles) == 2 else None
    return gr.Dropdown(styles, value=styles[-1], allow_custom_value=True, label="Target", info=grades)
