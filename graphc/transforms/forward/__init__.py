"""Forward mode.

`sweep` walks ops in their order and applies each one's rule. A site gets a twin from `sites`, whose
graphs compute values and tangents together. So nothing is kept, and a loop needs no bound.
"""
