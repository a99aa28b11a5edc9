"""C for graphs, calls, branches and loops."""
