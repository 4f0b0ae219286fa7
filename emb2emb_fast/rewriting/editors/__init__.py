"""One editor for each way to propose rewrites; table.py names them."""
