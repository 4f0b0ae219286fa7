"""Blank and fill: hide a span, move the vector toward the style, and let the decoder write in the blank.

Shapes: B sources, K drafts of each, N drafts in all, W words and T tokens in a draft.
"""
