"""What is decided from the IR before any C is written."""
