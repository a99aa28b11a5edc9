"""`vmap`: a graph for one row becomes a graph for all rows at once.

A tensor that depends on a mapped argument gains a first axis, and any other stays as it is. `rules`
says what becomes of an op, and `sites` of calls, branches and loops.
"""

from graphc.transforms.batching.sites import call_on_rows

__all__ = ["call_on_rows"]
