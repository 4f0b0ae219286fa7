"""FGIM for any network of typed layers, with any goal and any constraints, in one launch.

Each program keeps a pool of rows that step together, so that a layer is one product on tensor cores for them all. A
finished row hands its slot to the next in a queue. The programs read the networks and the constraints from a table,
so the binary that the self-check has tried is the one that serves every search. csrc/cpu/fgim_dense.h is its twin.
"""
