"""From a spec to the IR, in two phases.

`resolve` reads every file, parses its expressions, checks its names and orders its definitions;
it gives the `tree`. `lower` then walks that tree for one set of params: it types each value, and
specialises each graph where it is used. The rest of graphc knows only `queries`.
"""
