"""What each op means: its numpy kernel, the reference interpreter, and build-time evaluation."""
