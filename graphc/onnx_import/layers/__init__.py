"""Finds the layers that a model repeats, and writes each kind as one graph.

`flow` orders the main graph's expressions, `finding` picks the runs of them that are alike, and
`merging` puts a call in the place of each.
"""
