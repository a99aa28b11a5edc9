"""What is built on the compiler, for people and for CI."""
