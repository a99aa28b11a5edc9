"""The second phase: types the tree for one set of params, and builds its IR."""
