"""What is known about one text."""
