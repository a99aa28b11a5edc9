"""Programs that hold any back end to the interpreter."""
