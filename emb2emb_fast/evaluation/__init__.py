"""BLEU, SARI, accuracy and perplexity. Nothing here knows of the models that rewrite."""
