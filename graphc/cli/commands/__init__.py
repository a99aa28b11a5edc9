"""Each module here is one command, which is its function of the same name."""
