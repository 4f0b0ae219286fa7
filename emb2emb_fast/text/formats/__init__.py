"""One module for each file format. A `Source` reads a file, and writes it again with only its texts changed."""
