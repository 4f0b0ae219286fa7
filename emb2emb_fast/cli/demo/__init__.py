"""The page of `emb2emb demo`. It reaches the library only through the public API."""
