"""What keeps a long program quick to compile."""
