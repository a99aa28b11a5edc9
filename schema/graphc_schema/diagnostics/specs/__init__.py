"""The families of problems that a spec or its files can have."""
