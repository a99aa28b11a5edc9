"""The native back end: compiles the IR to C, and loads that into this process."""
