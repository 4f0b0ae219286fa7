"""Blank and fill: the search behind the `auto` method."""
