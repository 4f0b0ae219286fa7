"""State that must reach our losses even through a user's own wrapper functions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

as_published = ContextVar("as_published", default=False)
searching = ContextVar("searching", default=False)  # FGIM is calling a loss


@contextmanager
def switched(switch: ContextVar[bool], value: bool) -> Iterator[None]:
    token = switch.set(value)
    try:
        yield
    finally:
        switch.reset(token)


def authors_arithmetic(enabled: bool = True) -> AbstractContextManager[None]:
    """Within this, FGIM computes as the authors' code does, so that old settings give their old results."""
    return switched(as_published, enabled)
