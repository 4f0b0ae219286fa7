"""Reading corpora, tokenizing, and giving the user's spelling back."""
