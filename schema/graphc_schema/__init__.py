"""What a graph is: diagnostics, types, ops, the IR and the spec. Internal; use `graphc`."""
