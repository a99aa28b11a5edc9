"""Reverse mode.

`sweep` walks ops backwards and applies each one's rule. A site is differentiated by `sites`: its
graphs are made to give what the way back needs, and new graphs go that way back. The site is
extended to call those graphs, so the way there is computed once, for its readers and for the
gradient. `apart` and `checkpoints` leave a site as it is, and compute again what they need.
"""
