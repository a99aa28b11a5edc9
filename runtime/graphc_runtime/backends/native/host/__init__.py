"""The system's C compiler, and the cache of what it built."""
