"""The Rewriter, its methods and the model folder."""
