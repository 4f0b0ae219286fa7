"""Making pairs of unpaired styles, with a teacher that rewrites them."""
