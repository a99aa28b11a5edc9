"""The SDK, and the child process that drives PopART."""
