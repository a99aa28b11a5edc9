"""What is checked on the finished IR."""
