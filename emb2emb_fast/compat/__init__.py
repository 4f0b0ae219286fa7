"""The names of the Emb2Emb authors' repository. docs/compat.md says where the results differ."""

from emb2emb_fast.compat._switches import authors_arithmetic

__all__ = ["authors_arithmetic"]
