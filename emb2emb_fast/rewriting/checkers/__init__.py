"""One checker for each way to judge rewrites; table.py names them."""
