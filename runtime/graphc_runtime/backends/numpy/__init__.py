"""The numpy back end: compiles the IR to straight-line Python over numpy."""
